package split

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/row"
)

// edgeScript writes the replicas' half: every table, the views that stay, and those that show Flink's results.
func (s *splitter) edgeScript() string {
	var statements []string
	for _, statement := range s.Statements {
		if create, ok := statement.(*sql.CreateNamespace); ok {
			statements = append(statements, fmt.Sprintf("CREATE %s IF NOT EXISTS %s%s", create.Kind,
				strings.ReplaceAll(catalog.QuoteAll(create.Name.Parts), "`, `", "`.`"), withClause(values(catalog.Options{}.With(s.Script.Trusted, s.Script.Dir, create.Options)))))
		}
	}
	for _, name := range s.Draft.Names() {
		if r := s.Draft.Relations[name]; r.Kind != catalog.View && r.Kind != catalog.System {
			written := values(r.Options)
			if isPushed(r) {
				written = map[string]string{"connector": replica.Connector}
			}
			if slices.Contains(s.timed, r) && r.HoldsOnlyCopy() {
				r = requiringTime(r)
			}
			statements = append(statements, tableHead("CREATE TABLE", name, writtenColumns(r))+withClause(written))
		}
	}
	statements = append(statements, s.mirrors...)
	current := catalog.Scope{}
	for _, view := range s.onEdge {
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

// requiringTime makes an event with no time a bad one, since it would stop the job.
func requiringTime(r *catalog.Relation) *catalog.Relation {
	strict := *r
	strict.Declared.Columns = slices.Clone(r.Declared.Columns)
	if i := slices.Index(row.Names(r.Declared.Columns), eventTime(r)); i >= 0 {
		strict.Declared.Columns[i].Type.NotNull = true
	}
	return &strict
}

func values(o catalog.Options) map[string]string {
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

func tableHead(verb, name string, lines []string) string {
	if len(lines) == 0 {
		return verb + " " + row.QuoteName(name)
	}
	return fmt.Sprintf("%s %s (\n  %s\n)", verb, row.QuoteName(name), strings.Join(lines, ",\n  "))
}

func keyClause(names []string) string {
	return "PRIMARY KEY (" + catalog.QuoteAll(names) + ") NOT ENFORCED"
}

func typedColumn(column row.Column) string {
	line := row.QuoteName(column.Name) + " " + column.Type.String()
	if column.Type.NotNull {
		line += " NOT NULL"
	}
	return line
}

func schemaLines(schema *row.Schema) (lines []string) {
	for _, column := range schema.Columns {
		lines = append(lines, typedColumn(column))
	}
	if schema.Keyed() {
		lines = append(lines, keyClause(catalog.KeyNames(schema)))
	}
	return lines
}

// writtenColumns declares a table as its CREATE did, leaving out what was inferred.
func writtenColumns(r *catalog.Relation) []string {
	lines := columnLines(r)
	if w := r.Watermark; w != nil {
		lines = append(lines, "WATERMARK FOR "+row.QuoteName(w.Column)+" AS "+w.Expr)
	}
	return append(lines, keyLines(r)...)
}

func keyLines(r *catalog.Relation) []string {
	if !r.Declared.Keyed() {
		return nil
	}
	return []string{keyClause(catalog.KeyNames(&r.Declared))}
}

func columnLines(r *catalog.Relation) (lines []string) {
	for _, column := range r.Columns {
		i := slices.Index(row.Names(r.Declared.Columns), column.Name)
		switch {
		case column.Expr != "":
			lines = append(lines, row.QuoteName(column.Name)+" AS "+column.Expr)
		case column.IsVirtual():
			lines = append(lines, typedColumn(r.Declared.Columns[i])+" METADATA FROM "+sql.Quote(column.Metadata)+" VIRTUAL")
		case column.Metadata != "":
			lines = append(lines, typedColumn(r.Declared.Columns[i])+" METADATA FROM "+sql.Quote(column.Metadata))
		case i >= 0:
			lines = append(lines, typedColumn(r.Declared.Columns[i]))
		}
	}
	return lines
}
