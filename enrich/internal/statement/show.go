package statement

import (
	"regexp"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/row"
)

// setLines gives a result one column of text.
func (r *Result) setLines(column string, lines []string) {
	r.Columns, r.Rows = []row.Column{{Name: column, Type: row.StringType}}, [][]row.Value{}
	for _, line := range lines {
		r.Rows = append(r.Rows, []row.Value{row.String(line)})
	}
}

// likeFilter returns a test for the names that a LIKE clause leaves out.
func likeFilter(pattern *string, negated bool) func(name string) bool {
	if pattern == nil {
		return func(string) bool { return false }
	}
	like := regexp.MustCompile("(?is)^" + strings.NewReplacer("%", ".*", "_", ".").Replace(regexp.QuoteMeta(*pattern)) + "$")
	return func(name string) bool { return like.MatchString(name) == negated }
}

func (s *Session) show(stmt *sql.Show, result *Result) error {
	result.Statement = "SHOW " + stmt.What
	if stmt.What == "MONITORS" {
		s.showMonitors(likeFilter(stmt.Like, stmt.NotLike), result)
		return nil
	}
	if stmt.What == "INDEXES" {
		return s.showIndexes(stmt, result)
	}
	if listed, err := s.showNamespaces(stmt, result); listed {
		return err
	}
	in, err := s.listedScope(stmt)
	if err != nil {
		return err
	}
	includes := map[string]func(*catalog.Relation) bool{
		"TABLES": func(r *catalog.Relation) bool { return r.Kind.IsTable() || r.Kind == catalog.Sink },
		"VIEWS":  func(r *catalog.Relation) bool { return r.Kind == catalog.View },
		"SINKS":  func(r *catalog.Relation) bool { return r.Kind == catalog.Sink },
		"JOBS":   func(r *catalog.Relation) bool { return r.Kind == catalog.Sink && r.Query != nil },
	}[stmt.What]
	names := slices.DeleteFunc(s.Draft.Names(), func(name string) bool {
		return includes == nil || !includes(s.Draft.Relations[name]) || s.Executor.Policy.Hides(name)
	})
	names = in.LocalNames(names)
	if stmt.What == "FUNCTIONS" {
		names = s.Executor.Functions.Names()
	}
	result.setLines("name", slices.DeleteFunc(names, likeFilter(stmt.Like, stmt.NotLike)))
	return nil
}

func (s *Session) describe(stmt *sql.Describe, result *Result) error {
	r, err := s.find(stmt.Name)
	if err == nil {
		r, err = s.upToDate(r)
	}
	if err != nil {
		return err
	}
	result.Statement, result.Name, result.Rows = "DESCRIBE", r.Name, [][]row.Value{}
	result.Columns = []row.Column{
		{Name: "name", Type: row.StringType}, {Name: "type", Type: row.StringType}, {Name: "null", Type: row.BooleanType},
		{Name: "key", Type: row.StringType}, {Name: "extras", Type: row.StringType},
	}
	key, excluded := catalog.KeyNames(r.Stored), likeFilter(stmt.Like, stmt.NotLike)
	if len(r.Comments) > 0 {
		result.Columns = append(result.Columns, row.Column{Name: "comment", Type: row.StringType})
	}
	sources := r.Computed()
	for _, column := range r.DeclaredColumns() {
		values := []row.Value{row.String(column.Name), row.String(column.Type.String()), row.Bool(!column.Type.NotNull), row.Null, row.Null}
		if slices.Contains(key, column.Name) {
			values[3] = row.String("PRI(" + catalog.Listed(key) + ")")
		}
		if computed := sources[column.Name]; computed != "" {
			values[4] = row.String("AS " + computed)
		} else if collation := column.Type.Collation; collation != nil {
			values[4] = row.String("COLLATE " + collation.Name)
		}
		if comment := r.Comments[column.Name]; comment != "" {
			values = append(values, row.String(comment))
		} else if len(r.Comments) > 0 {
			values = append(values, row.Null)
		}
		if !excluded(column.Name) {
			result.Rows = append(result.Rows, values)
		}
	}
	return nil
}

func (s *Session) showCreate(stmt *sql.ShowCreate, result *Result) error {
	r, err := s.findObject(stmt.Kind, stmt.Name)
	if err != nil {
		return err
	}
	result.Statement, result.Name = "SHOW CREATE "+string(stmt.Kind), r.Name
	if r.Kind == catalog.Index {
		result.setLines("result", []string{indexStatement(r, catalog.Scope{})})
		return nil
	}
	if r.Kind == catalog.View {
		result.setLines("result", []string{settings{}.statementsTo(settingsOf(r.Statement)) + r.Statement.Scope.Statement() + "CREATE VIEW " + r.Statement.Scope.Quote(r.Name) + queryText(r.Statement, catalog.CommentClause(r.Comment)+" AS\n") + s.indexStatements(r, r.Statement.Scope)})
		return nil
	}
	if r.Kind == catalog.Monitor {
		result.setLines("result", []string{"CREATE MONITOR " + row.QuoteName(r.Name) + r.Options.Clause()})
		return nil
	}
	var own settings
	if r.Link != nil && r.Link.Traits.Zoned {
		own = settings{zone: r.Zone, secrets: map[string]string{catalog.TimeZoneKey: r.SecretZone}}
	}
	text := settings{}.statementsTo(own) + catalog.TableHead("CREATE TABLE", r.Name, r.TableLines(r.Stored, r.Comments)) + catalog.CommentClause(r.Comment) + r.Options.Clause()
	if query := r.Statement; query != nil {
		text += ";\n" + own.statementsTo(settingsOf(query)) + query.Scope.Statement() + "INSERT INTO " + query.Scope.Quote(r.Name) + queryText(query, "\n")
	}
	result.setLines("result", []string{text + s.indexStatements(r, catalog.Scope{})})
	return nil
}

func queryText(q *catalog.QueryDefinition, separator string) string {
	if len(q.Names) > 0 {
		separator = " (" + catalog.QuoteAll(q.Names) + ")" + separator
	}
	return separator + maskHints(q.SQL)
}

func (s *Session) explain(stmt *sql.Explain, result *Result) error {
	var lines []string
	programs := map[string]*plan.Program{}
	for name, r := range s.Draft.Relations {
		if r.Program != nil {
			programs[name] = r.Program
		}
	}
	for _, statement := range flatten(stmt.Statement) {
		query, paths, err := s.planOnly(statement)
		if err != nil {
			return err
		}
		summary := "append-only"
		if query.Updates.Possible {
			summary = "updating, because of " + query.Updates.Cause
		}
		if key := catalog.KeyNames(&query.Schema); key != nil && len(query.Order) == 0 {
			summary += "; key " + catalog.Listed(key)
		}
		lines = slices.Concat(lines, []string{"Result: " + summary}, query.Explain(programs), paths)
	}
	result.Statement = "EXPLAIN"
	result.setLines("plan", lines)
	return nil
}

// planOnly also gives, for a SELECT, the lines of explainPaths.
func (s *Session) planOnly(statement sql.Statement) (*plan.Query, []string, error) {
	insert, ok := statement.(*sql.Insert)
	if !ok {
		r, err := s.planOneOff(statement.(*sql.QueryStatement).Query)
		if err != nil {
			return nil, nil, err
		}
		return r.Query, s.explainPaths(r), nil
	}
	target, err := s.find(insert.Table)
	if err != nil {
		return nil, nil, err
	}
	if insert, err = s.united(insert, target); err != nil {
		return nil, nil, err
	}
	query, err := s.planInsert(insert, target)
	return query, nil, err
}
