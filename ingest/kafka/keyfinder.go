package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/joinery/joinery/row"
)

// A keyFinder reads the keys of records that are set aside. Such a record left its key's row as it was, and after
// compaction may be all that shows the key to exist.
type keyFinder struct {
	// strict is the table's decoder. lenient takes every column outside the key as text, which any value is.
	strict, lenient *decoder
}

// newKeyFinder returns nil for a table with no key.
func newKeyFinder(strict *decoder) *keyFinder {
	if !strict.schema.Keyed() {
		return nil
	}
	schema := row.Schema{Columns: slices.Clone(strict.schema.Columns), Key: strict.schema.Key}
	for i := range schema.Columns {
		if column := &schema.Columns[i]; !slices.Contains(schema.Key, i) && strict.metadata[column.Name] == "" {
			column.Type = row.StringType
		}
	}
	lenient, bad := strict.newDecoder(&schema)
	if bad != nil {
		return &keyFinder{strict, strict}
	}
	lenient.required = schema.Key
	lenient.metadataColumns = slices.DeleteFunc(lenient.metadataColumns, func(f metadataColumn) bool { return !slices.Contains(schema.Key, f.column) })
	return &keyFinder{strict, lenient}
}

// find replaces the batch with a row for each key that a record's value names, or else for that in its own key.
// Their other columns are NULL. It returns the source table, if the record names it.
func (k *keyFinder) find(record *kgo.Record, into *row.Batch) (table string) {
	if k.lenient.decode(record, into) != nil && k.strict.key.decode != nil {
		d := k.strict
		d.change.NeedsKey = true
		if d.readKey(record) == nil && d.checkNulls(d.known, d.schema.Key) == nil {
			into.Append(d.known, 1)
		}
	}
	for i := range into.Values {
		if !slices.Contains(k.strict.schema.Key, i%into.Width) {
			into.Values[i] = row.Null
		}
	}
	return k.lenient.change.Table
}
