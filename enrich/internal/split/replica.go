package split

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/enrich/internal/statement"
	"github.com/joinery/joinery/internal/problem"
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

// A replica sees only its share of the events, so it refuses whatever would need them all.

const flinkPointer = "to run it on replicas, add --engine flink; see docs/scaling.md"

// CheckStatements refuses what only one of the replicas would do, or what each would do again.
func CheckStatements(script statement.Script, statements []sql.Statement) error {
	for _, stmt := range statements {
		switch s := stmt.(type) {
		case *sql.Insert:
			if statement.IsValues(s) {
				return s.Errorf(problem.Unsupported, "replicas take no VALUES, which each would write again; post the rows instead, or read them from a file")
			}
		case *sql.Erase:
			return s.Errorf(problem.Unsupported, "replicas cannot ERASE, since their rows are also in Kafka, Redis and Flink; erase them there, and start the replicas on new data folders")
		case *sql.CreateMonitor:
			if slices.ContainsFunc(s.Options, func(o sql.Option) bool { return o.Key == "topic" }) {
				return s.Errorf(problem.Unsupported, "every replica would write this monitor's topics; run it on a server of its own")
			}
		}
		if statement.ChangesAnything(stmt) && !script.Trusted {
			return stmt.Position().Errorf(problem.Unsupported, "this server is one of several replicas, and the others would not hear of this statement; "+
				"put it in their --sql file and restart them. If it has state, they need --engine flink too; see docs/scaling.md")
		}
	}
	return nil
}

// CheckReplicable refuses a relation that would give each replica a different answer.
func CheckReplicable(r *catalog.Relation) error {
	switch {
	case r.Kind == catalog.Index: // it serves the rows that its replica holds
	case r.Query != nil && !r.Query.Stateless():
		return problem.New(problem.Unsupported, "the %s %s keeps state, but a replica sees only its share of the events; %s", r.Kind, r.Name, flinkPointer)
	case r.Query != nil && r.Kind == catalog.Sink && !r.Query.Streamed():
		return problem.New(problem.Unsupported, "every replica would write the same rows to %s, since they do not come from events; %s", r.Name, flinkPointer)
	case isPushed(r):
		return problem.New(problem.Unsupported, "a post to the pushed table %s would reach one replica alone; %s", r.Name, flinkPointer)
	}
	return checkNoDedupKey(r)
}

func checkNoDedupKey(r *catalog.Relation) error {
	if r.Link != nil && r.Link.Traits.DedupKey != nil {
		return problem.New(problem.Unsupported, "each replica would know only its own values of the '%s' of %s; have clients send an Idempotency-Key, which replicas share", link.DedupOption, r.Name)
	}
	return nil
}

func isPushed(r *catalog.Relation) bool {
	return r.Kind == catalog.Updating && r.Link.Connector == catalog.HTTPConnector
}

// IsOnKafka reports whether r is a table over a Kafka topic, in either role.
func IsOnKafka(r *catalog.Relation) bool { return r.Link != nil && r.Link.Traits.Kafka }

// isUpsertTopic reports whether r is a table over a Kafka topic in which a key's last record is its row, in either role.
func isUpsertTopic(r *catalog.Relation) bool {
	return IsOnKafka(r) && (r.Link.Traits.Upserts || r.Link.Traits.SinkMode == changelog.Upsert)
}

// GroupOption names a Kafka table's consumer group.
const GroupOption = "properties.group.id"
