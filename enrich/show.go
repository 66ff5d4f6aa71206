package enrich

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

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

func (d *draft) show(s *sql.Show, result *Result) error {
	result.Statement = "SHOW " + s.What
	if s.What == "MONITORS" {
		d.showMonitors(likeFilter(s.Like, s.NotLike), result)
		return nil
	}
	if listed, err := d.showNamespaces(s, result); listed {
		return err
	}
	in, err := d.listedScope(s)
	if err != nil {
		return err
	}
	includes := map[string]func(*relation) bool{
		"TABLES": func(r *relation) bool { return r.Kind == KindTable || r.Kind == KindSink },
		"VIEWS":  func(r *relation) bool { return r.Kind == KindView },
		"SINKS":  func(r *relation) bool { return r.Kind == KindSink },
		"JOBS":   func(r *relation) bool { return r.Kind == KindSink && r.query != nil },
	}[s.What]
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(d.relations)), func(name string) bool {
		return includes == nil || !includes(d.relations[name]) || d.engine.isHelper(name)
	})
	names = in.localNames(names)
	if s.What == "FUNCTIONS" {
		names = d.engine.functions.Names()
	}
	result.setLines("name", slices.DeleteFunc(names, likeFilter(s.Like, s.NotLike)))
	return nil
}

func (d *draft) describe(s *sql.Describe, result *Result) error {
	r, err := d.find(s.Name)
	if err == nil {
		r, err = d.current(r)
	}
	if err != nil {
		return err
	}
	result.Statement, result.Name, result.Rows = "DESCRIBE", r.Name, [][]row.Value{}
	result.Columns = []row.Column{
		{Name: "name", Type: row.StringType}, {Name: "type", Type: row.StringType}, {Name: "null", Type: row.BooleanType},
		{Name: "key", Type: row.StringType}, {Name: "extras", Type: row.StringType},
	}
	key, excluded := r.keyNames(), likeFilter(s.Like, s.NotLike)
	if len(r.Comments) > 0 {
		result.Columns = append(result.Columns, row.Column{Name: "comment", Type: row.StringType})
	}
	sources := r.computed()
	for _, column := range r.declaredColumns() {
		values := []row.Value{row.String(column.Name), row.String(column.Type.String()), row.Bool(!column.Type.NotNull), row.Null, row.Null}
		if slices.Contains(key, column.Name) {
			values[3] = row.String("PRI(" + listed(key) + ")")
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

func (r *relation) keyNames() (names []string) {
	for _, c := range r.schema.Key {
		names = append(names, r.schema.Columns[c].Name)
	}
	return names
}

func quoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = row.QuoteName(name)
	}
	return listed(quoted)
}

func (d *draft) showCreate(s *sql.ShowCreate, result *Result) error {
	r, err := d.find(s.Name)
	if err != nil {
		return err
	}
	result.Statement, result.Name = "SHOW CREATE "+string(s.Kind), r.Name
	if r.Kind == KindView {
		result.setLines("result", []string{r.Statement.Scope.statement() + "CREATE VIEW " + r.Statement.Scope.quote(r.Name) + r.Statement.text(commentClause(r.Comment)+" AS\n")})
		return nil
	}
	if r.Kind == kindMonitor {
		result.setLines("result", []string{"CREATE MONITOR " + row.QuoteName(r.Name) + r.Options.clause()})
		return nil
	}
	var lines []string
	sources := r.computed()
	for _, column := range r.declaredColumns() {
		line := row.QuoteName(column.Name) + " " + column.Type.String()
		if computed := sources[column.Name]; computed != "" {
			line = row.QuoteName(column.Name) + " AS " + computed
		} else if column.Type.NotNull {
			line += " NOT NULL"
		}
		if key := r.metadata()[column.Name]; key != "" {
			line += " METADATA FROM '" + key + "'"
			if !slices.Contains(r.persisted(), column.Name) {
				line += " VIRTUAL"
			}
		}
		lines = append(lines, line+commentClause(r.Comments[column.Name]))
	}
	if w := r.Watermark; w != nil {
		lines = append(lines, "WATERMARK FOR "+row.QuoteName(w.Column)+" AS "+w.Expr)
	}
	if r.schema.Keyed() {
		lines = append(lines, "PRIMARY KEY ("+quoteAll(r.keyNames())+") NOT ENFORCED")
	}
	text := fmt.Sprintf("CREATE TABLE %s (\n  %s\n)%s", row.QuoteName(r.Name), strings.Join(lines, ",\n  "), commentClause(r.Comment)+r.Options.clause())
	if query := r.Statement; query != nil {
		text += ";\n" + query.Scope.statement() + "INSERT INTO " + query.Scope.quote(r.Name) + query.text("\n")
	}
	result.setLines("result", []string{text})
	return nil
}

func (q *queryDefinition) text(separator string) string {
	if len(q.Names) > 0 {
		separator = " (" + quoteAll(q.Names) + ")" + separator
	}
	return separator + maskHints(q.SQL)
}

func commentClause(comment string) string {
	if comment == "" {
		return ""
	}
	return " COMMENT " + sql.Quote(comment)
}

func (o options) clause() string {
	if len(o) == 0 {
		return ""
	}
	lines := make([]string, len(o))
	for i, opt := range o {
		lines[i] = sql.Quote(opt.Key) + " = " + sql.Quote(opt.shown())
	}
	return " WITH (\n  " + strings.Join(lines, ",\n  ") + "\n)"
}

func (d *draft) explain(s *sql.Explain, result *Result) error {
	var lines []string
	for _, statement := range flatten(s.Statement) {
		query, err := d.planOnly(statement)
		if err != nil {
			return err
		}
		summary := "append-only"
		if query.UpdatedBy != "" {
			summary = "updating, because of " + query.UpdatedBy
		}
		if key := (&relation{schema: &query.Schema}).keyNames(); key != nil && len(query.Order) == 0 {
			summary += "; key " + listed(key)
		}
		lines = append(append(lines, "Result: "+summary), query.Explain()...)
	}
	result.Statement = "EXPLAIN"
	result.setLines("plan", lines)
	return nil
}

func (d *draft) planOnly(statement sql.Statement) (*plan.Query, error) {
	insert, ok := statement.(*sql.Insert)
	if !ok {
		r, err := d.planOneOff(statement.(*sql.QueryStatement).Query)
		return r.query, err
	}
	target, err := d.find(insert.Table)
	if err != nil {
		return nil, err
	}
	if insert, err = d.united(insert, target); err != nil {
		return nil, err
	}
	return d.planInsert(insert, target)
}
