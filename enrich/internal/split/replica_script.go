package split

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/row"
)

// replicaScript writes the replicas' half: every table, the views that stay, and those that show Flink's results.
func (s *splitter) replicaScript(written []sql.Statement) string {
	var statements []string
	for _, statement := range written {
		if create, ok := statement.(*sql.CreateNamespace); ok {
			name := strings.ReplaceAll(catalog.QuoteAll(create.Name.Parts), "`, `", "`.`")
			options := optionMap(catalog.Options{}.With(false, "", create.Options))
			statements = append(statements, fmt.Sprintf("CREATE %s IF NOT EXISTS %s%s", create.Kind, name, withClause(options)))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.catalog.ByName)) {
		if r := s.catalog.ByName[name]; r.Kind != catalog.View && r.Kind != catalog.System {
			statements = append(statements, s.tableOnReplica(r))
		}
	}
	statements = append(statements, s.mirrors...)
	current := catalog.Scope{}
	for _, view := range s.onReplicas {
		def, names := view.Statement, catalog.QuoteAll(row.Names(view.Stored.Columns))
		if def.Scope != current {
			current = def.Scope
			statements = append(statements, "USE "+row.QuoteName(current.CatalogName())+"."+row.QuoteName(current.DatabaseName()))
		}
		statements = append(statements, "SET "+sql.Quote(catalog.TimeZoneKey)+" = "+sql.Quote(cmp.Or(def.Zone, "UTC")),
			fmt.Sprintf("CREATE VIEW %s (%s) AS\n%s", current.Quote(view.Name), names, def.SQL))
	}
	return strings.Join(statements, ";\n") + ";\n"
}

// tableOnReplica writes a table's CREATE as the script has it. A pushed table becomes a mirror of its topic.
func (s *splitter) tableOnReplica(r *catalog.Relation) string {
	options := optionMap(r.Options)
	if isPushed(r) {
		options = map[string]string{"connector": replica.Connector}
	}
	declared := catalog.Declaration(r.Declared)
	if i := slices.Index(row.Names(declared.Columns), eventTime(r)); i >= 0 && slices.Contains(s.timed, r) && r.HoldsOnlyCopy() {
		declared.Columns[i].Type.NotNull = true // an event with no time is refused, since it would stop the job
	}
	return catalog.TableHead("CREATE TABLE", r.Name, r.TableLines(&declared, nil)) + withClause(options)
}

func optionMap(o catalog.Options) map[string]string {
	values := map[string]string{}
	for _, option := range o {
		values[option.Key] = option.Value
	}
	return values
}

func withClause(options map[string]string) string {
	if len(options) == 0 {
		return ""
	}
	return " " + replica.With(options)
}

// jobTableHead prints the CREATE of one of the job's tables, up to its WITH.
func jobTableHead(name string, lines []string) string {
	return catalog.TableHead("CREATE TEMPORARY TABLE", name, lines)
}
