package kafka

import (
	"fmt"
	"slices"
	"strings"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/envelope"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// The values of 'sink.partitioner'.
const (
	byKey      = "default"
	fixed      = "fixed"
	roundRobin = "round-robin"
)

// layout is what the options say of how rows become records.
type layout struct {
	mode        changelog.Mode
	key         *envelope.Format // nil where records have no key
	value       envelope.Format
	keyFields   []string // if nil, the primary key
	keyPrefix   string
	exceptKey   bool
	partitioner string
}

// misfit says why an option does not suit a table's columns.
type misfit struct{ option, detail string }

// newEncoder applies the layout to a table's columns.
func (l *layout) newEncoder(schema *row.Schema) (*encoder, *misfit) {
	keyIndexes, bad := l.keyIndexes(schema)
	if bad == nil {
		bad = l.checkAgainstKey(schema, keyIndexes)
	}
	if bad != nil {
		return nil, bad
	}
	e := &encoder{
		schema: row.Schema{Columns: slices.Clone(schema.Columns), Key: slices.Clone(schema.Key)},
		layout: l,
	}
	var keyColumns, valueColumns []row.Column
	for _, i := range keyIndexes {
		keyColumns = append(keyColumns, row.Column{Name: strings.TrimPrefix(schema.Columns[i].Name, l.keyPrefix), Type: schema.Columns[i].Type})
	}
	for i, c := range schema.Columns {
		if !l.exceptKey || !slices.Contains(keyIndexes, i) {
			valueColumns, e.valueIndexes = append(valueColumns, c), append(e.valueIndexes, i)
		}
	}
	var err error
	if e.appendValue, err = l.value.NewEncoder(valueColumns); err != nil {
		return nil, &misfit{"value.format", "does not fit: " + err.Error()}
	}
	if len(keyIndexes) > 0 {
		e.keyIndexes = keyIndexes
		if e.appendKey, err = l.keyFormat().NewEncoder(keyColumns); err != nil {
			return nil, &misfit{"key.format", "does not fit: " + err.Error()}
		}
	}
	return e, nil
}

// keyFormat is json for a primary key that only chooses the partition.
func (l *layout) keyFormat() envelope.Format {
	if l.key != nil {
		return *l.key
	}
	return envelope.Read(connector.NewOptions(map[string]string{"key.format": "json"}), "key.", envelope.RowFormats)
}

func (l *layout) keyIndexes(schema *row.Schema) ([]int, *misfit) {
	if l.keyFields == nil {
		return slices.Clone(schema.Key), nil
	}
	names := row.Names(schema.Columns)
	var indexes []int
	for _, field := range l.keyFields {
		i := row.Match(names, field)
		if i < 0 {
			return nil, &misfit{"key.fields", fmt.Sprintf("names '%s', which is not a column%s", field, problem.Suggest(field, names))}
		}
		if slices.Contains(indexes, i) {
			return nil, &misfit{"key.fields", fmt.Sprintf("names '%s' twice", field)}
		}
		indexes = append(indexes, i)
	}
	return indexes, nil
}

func (l *layout) checkAgainstKey(schema *row.Schema, keyIndexes []int) *misfit {
	for _, i := range keyIndexes {
		if name := schema.Columns[i].Name; !strings.HasPrefix(name, l.keyPrefix) {
			return &misfit{"key.fields-prefix", fmt.Sprintf("is '%s', but the key column %s does not start with it", l.keyPrefix, row.QuoteName(name))}
		}
	}
	switch {
	case l.mode == changelog.Upsert && len(keyIndexes) == 0:
		return &misfit{"connector", "is 'upsert-kafka', which needs a key; add PRIMARY KEY (…) NOT ENFORCED to the table"}
	case l.key != nil && len(keyIndexes) == 0:
		return &misfit{"key.fields", "must name the columns of the key, separated by semicolons"}
	case l.exceptKey && l.key == nil:
		return &misfit{"value.fields-include", "is 'EXCEPT_KEY', but records have no key; set 'key.format' and 'key.fields'"}
	case l.keyPrefix != "" && !l.exceptKey:
		return &misfit{"key.fields-prefix", "needs 'value.fields-include' = 'EXCEPT_KEY'"}
	case l.partitioner == roundRobin && (len(keyIndexes) > 0 || l.mode != changelog.Append):
		return &misfit{"sink.partitioner", "is 'round-robin', which would put a row's changes out of order; " +
			"it suits only json or csv with no key"}
	}
	return nil
}
