// Package table says which rows a MySQL table of Joinery has: those of a table, a view, a query or a set of shards.
// It works out their schema and reads them, over a connection that the caller lends.
package table

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/row"
)

// CommitTable is the table, in the database of a sink with no key, that names the last batch which each such sink has committed.
// No pattern matches it.
const CommitTable = "joinery_sink_commits"

// Source is a table, a view, a query or a set of shards. It does not change once it is made.
type Source struct {
	// Database and Name are empty for a query.
	Database, Name string
	// From is what follows FROM, and Label what errors call it.
	From, Label string
	Zone        *time.Location // nil for UTC

	declared, stored row.Schema
	// metadata gives the key of each declared column that is not read from the source.
	metadata map[string]string
	// databases and tables are set for the parts of the name that read as patterns. Statements then go to each of its Shards.
	databases, tables *regexp.Regexp
	isShard           bool
	excluded          *regexp.Regexp // nil for none
	// mustExclude is false for a monitor's table, whose pattern may be meant for the monitor's other tables.
	mustExclude bool
}

// New reads the options 'table-name', 'query' and 'exclude-columns'. A bare name is looked for in database.
func New(def connector.Definition, database string) *Source {
	t := &Source{declared: def.Schema, stored: def.Stored, metadata: def.Metadata, Zone: def.Zone, mustExclude: !def.Monitored}
	t.readName(def.Options, database)
	t.excluded = readExclusion(def.Options)
	if t.excluded != nil && (t.Name == "" || !t.infers()) {
		def.Options.Fail(ExcludeOption, "applies only to columns inferred from 'table-name'; remove it, and list the columns to read")
	}
	return t
}

// Monitored reads a monitor's 'exclude-columns', and returns what makes the Source of each table that it finds.
func Monitored(options *connector.Options, database string) func(name string) *Source {
	template := Source{excluded: readExclusion(options)}
	return func(name string) *Source {
		t := template
		t.locate(database, name)
		return &t
	}
}

func (t *Source) readName(options *connector.Options, defaultDatabase string) {
	name := options.String("table-name", "")
	query := strings.TrimRight(options.String("query", ""), "; \t\r\n")
	switch {
	case name != "" && query != "":
		options.Fail("query", "cannot be set together with 'table-name'; remove one")
	case query != "":
		// The line break ends a trailing comment.
		t.From, t.Label = "("+query+"\n) AS joinery_query", "the query"
		if len(t.metadata) > 0 {
			options.Fail("query", "has no table name to give a METADATA column; use 'table-name', or select the value in the query")
		}
	case name == "":
		options.Fail("table-name", "is required, unless 'query' is set")
	default:
		database, name := splitTableName(name)
		database = cmp.Or(database, defaultDatabase)
		t.databases, t.tables = namePattern(database), namePattern(name)
		t.locate(Unquote(database), Unquote(name))
		if t.Database == "" {
			options.Fail("url", "names no database; end it with /DATABASE, or write 'table-name' as DATABASE.TABLE")
		}
	}
}

func (t *Source) locate(database, name string) {
	t.Database, t.Name = database, name
	t.From = row.QuoteName(database) + "." + row.QuoteName(name)
	t.Label = "MySQL table " + t.From
}

// splitTableName reads TABLE or DATABASE.TABLE. Backticks keep a dot inside a name, and a dot that is
// repeated, as in .*, belongs to a pattern.
func splitTableName(text string) (database, name string) {
	quoted := false
	for i, c := range text {
		if c == '`' {
			quoted = !quoted
		} else if c == '.' && !quoted && strings.IndexAny(text[i+1:], "*+?{") != 0 {
			return strings.TrimSuffix(text[:i], `\`), text[i+1:]
		}
	}
	return "", text
}

// Unquote takes the backticks off a name that has them.
func Unquote(name string) string {
	if len(name) < 2 || name[0] != '`' || name[len(name)-1] != '`' {
		return name
	}
	return strings.ReplaceAll(name[1:len(name)-1], "``", "`")
}

// infers reports whether the source decides the columns.
func (t *Source) infers() bool { return len(t.declared.Columns) == len(t.metadata) }

// IsMetadata reports whether a column is declared METADATA, and so is not read from the source.
func (t *Source) IsMetadata(column string) bool { return t.metadata[column] != "" }

// ZoneName is empty for UTC. It is part of whatever stands for rows that were read earlier or elsewhere.
func (t *Source) ZoneName() string {
	if t.Zone == nil {
		return ""
	}
	return " in " + t.Zone.String()
}
