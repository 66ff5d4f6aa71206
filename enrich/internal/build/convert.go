package build

import (
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

// A converter gives rows other columns, matching those by name. A column that is new, or whose value does not convert, is NULL.
type converter struct {
	columns []expr.Func
	context expr.Context
	in, out row.Batch
}

func newConverter(from, to *row.Schema) *converter {
	c := &converter{in: row.Batch{Width: len(from.Columns)}}
	for _, column := range to.Columns {
		convert := expr.Constant(row.Null, column.Type.Nullable())
		if i := row.Match(row.Names(from.Columns), column.Name); i >= 0 {
			old := catalog.StoredColumn(from, i).Expr
			if cast, err := expr.Cast(old, column.Type.Nullable()); err == nil {
				convert = cast
			} else if widened := expr.Widened(old, column.Type); widened != nil {
				convert = widened
			}
		}
		c.columns = append(c.columns, convert.Compile())
	}
	return c
}

// encoded converts one encoded row.
func (c *converter) encoded(encoded []byte) []byte {
	c.in.Truncate(0)
	row.DecodeRow(c.in.Add(1), encoded)
	return row.AppendRow(nil, c.rows(&c.in).Row(0))
}

// rows returns a batch that is valid until the next call.
func (c *converter) rows(in *row.Batch) *row.Batch {
	c.out.Reset(len(c.columns))
	for i, weight := range in.Weights {
		converted := c.out.Add(weight)
		for j, convert := range c.columns {
			converted[j] = convert(&c.context, in.Row(i))
			if c.context.Err != nil {
				converted[j], c.context.Err = row.Null, nil
			}
		}
	}
	return &c.out
}
