package table

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/sqltype"
	"github.com/joinery/joinery/row"
)

// ReadsText reports whether a column is text that comes from the source, and so may have a collation.
func (t *Source) ReadsText(column row.Column) bool {
	return column.Type.Kind.IsText() && t.metadata[column.Name] == ""
}

// CheckCollations returns a *connector.Recollated if the columns found have other collations than the schema's.
func (t *Source) CheckCollations(ctx context.Context, conn *mysqlconn.Conn, found sqltype.Columns, schema *row.Schema) (err error) {
	now := row.Schema{Columns: slices.Clone(schema.Columns), Key: schema.Key}
	var changes []string
	for i, column := range schema.Columns {
		source, ok := found.Find(column.Name)
		if !ok || !t.ReadsText(column) {
			continue
		}
		typ := &now.Columns[i].Type
		was, is := cmp.Or(typ.Collation, &row.Collation{}).Name, source.CollationFor(typ)
		if was == is {
			continue
		}
		typ.Collation = nil
		if is != "" {
			if typ.Collation, err = conn.Collation(ctx, is); err != nil {
				return err
			}
		}
		changes = append(changes, fmt.Sprintf("of %s from %s to %s", row.QuoteName(column.Name), cmp.Or(was, "binary"), cmp.Or(is, "binary")))
	}
	if changes == nil {
		return nil
	}
	return &connector.Recollated{Schema: now, Detail: t.Label + " has changed the collation " + strings.Join(changes, ", and ")}
}
