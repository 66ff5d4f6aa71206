package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/row"
)

// collationFor names the collation that a column has when it is read as typ, if any.
func (c sourceColumn) collationFor(typ *row.Type) string {
	if !typ.Kind.IsText() || c.collation == "binary" {
		return ""
	}
	return c.collation
}

func (t *table) readsText(column row.Column) bool {
	return column.Type.Kind.IsText() && t.metadata[column.Name] == ""
}

// checkCollations returns a *connector.Recollated if the columns found have other collations than the schema's.
func (t *table) checkCollations(ctx context.Context, conn *sql.Conn, found []sourceColumn, schema *row.Schema) (err error) {
	names, now := sourceNames(found), row.Schema{Columns: slices.Clone(schema.Columns), Key: schema.Key}
	var changes []string
	for i, column := range schema.Columns {
		at := row.Match(names, column.Name)
		if at < 0 || !t.readsText(column) {
			continue
		}
		typ := &now.Columns[i].Type
		was, is := cmp.Or(typ.Collation, &row.Collation{}).Name, found[at].collationFor(typ)
		if was == is {
			continue
		}
		typ.Collation = nil
		if is != "" {
			if typ.Collation, err = t.server.collations.get(ctx, conn, is); err != nil {
				return err
			}
		}
		changes = append(changes, fmt.Sprintf("of %s from %s to %s", row.QuoteName(column.Name), cmp.Or(was, "binary"), cmp.Or(is, "binary")))
	}
	if changes == nil {
		return nil
	}
	return &connector.Recollated{Schema: now, Detail: t.label + " has changed the collation " + strings.Join(changes, ", and ")}
}

// checkCollations spares a monitor's tables the query, since its listing covers them all.
func (p *pass) checkCollations(ctx context.Context) error {
	if p.table.monitored || !slices.ContainsFunc(p.Schema.Columns, p.table.readsText) {
		return nil
	}
	found, err := p.sourceColumns(ctx)
	if err != nil {
		return err
	}
	return p.table.checkCollations(ctx, p.conn, found, p.Schema)
}
