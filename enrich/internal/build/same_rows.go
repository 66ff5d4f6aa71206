package build

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

// comparableColumns names those that two relations share. It leaves out a nested one that has gained a field.
func comparableColumns(old, r *catalog.Relation) (names []string) {
	for _, column := range old.Stored.Columns {
		i := slices.Index(row.Names(r.Stored.Columns), column.Name)
		if i < 0 {
			continue
		}
		if widen, fits := expr.Widening(column.Type, r.Stored.Columns[i].Type); !fits || widen == nil || !column.Type.Kind.IsNested() {
			names = append(names, column.Name)
		}
	}
	return names
}

// haveSameRows compares two relations in some columns, which may be wider in the second.
func (d *Draft) haveSameRows(old, r *catalog.Relation, names []string) (bool, error) {
	before, err := d.checksum(old, names, r.Stored)
	if err != nil {
		return false, err
	}
	after, err := d.checksum(r, names, r.Stored)
	return err == nil && before == after, err
}

// checksum sums the hashes of some columns of a relation's rows, so that their order does not count.
func (d *Draft) checksum(r *catalog.Relation, names []string, as *row.Schema) (sum uint64, err error) {
	columns, wideners := make([]int, len(names)), make([]expr.Widener, len(names))
	for i, name := range names {
		columns[i] = slices.Index(row.Names(r.Stored.Columns), name)
		wide := as.Columns[slices.Index(row.Names(as.Columns), name)].Type.Nullable()
		if widen, fits := expr.Widening(r.Stored.Columns[columns[i]].Type, wide); fits {
			wideners[i] = widen
		}
	}
	rd := d.reading(r)
	defer rd.Close()
	var encoded []byte
	err = rd.Read(r, commit.EachRow(func(values []row.Value, weight int64) {
		encoded = encoded[:0]
		for i, c := range columns {
			encoded = row.AppendValue(encoded, wideners[i].Apply(values[c]))
		}
		sum += uint64(weight) * xxhash.Sum64(encoded)
	}))
	return sum, err
}
