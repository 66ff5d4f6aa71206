package kafka

import (
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/json"
	formats "github.com/joinery/joinery/internal/format/registry"
	"github.com/joinery/joinery/internal/kafkatable"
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
	fields      kafkatable.Fields
	mode        changelog.Mode
	key         *format.Output // nil where records have no key
	value       format.Output
	partitioner string
	// written names the column of each METADATA key that an INSERT fills.
	written map[string]string
}

func readLayout(def connector.Definition, upsert bool) layout {
	options := def.Options
	l := layout{fields: kafkatable.ReadFields(def, upsert), mode: changelog.Upsert, written: map[string]string{}}
	if l.fields.HasKey {
		l.key = new(readOutput(options, "key.", format.InKey, formats.Rows))
	}
	if upsert {
		l.value = readOutput(options, l.fields.ValuePrefix, format.InValue, formats.Rows)
	} else {
		l.value = readOutput(options, l.fields.ValuePrefix, format.InValue, formats.Any)
		l.mode = changelog.Append
		if l.value.Changelog {
			l.mode = changelog.Retract
		}
	}
	l.partitioner = options.Choice("sink.partitioner", byKey, byKey, fixed, roundRobin)
	for _, name := range def.Persisted {
		l.written[def.Metadata[name]] = name
	}
	return l
}

func readOutput(options *connector.Options, prefix string, place format.Place, use formats.Use) format.Output {
	return formats.ByOption(options, prefix+"format", use, nil).ReadOutput(options, prefix, place)
}

// newEncoder applies the layout to a table's columns.
func (l *layout) newEncoder(schema *row.Schema) (*encoder, *kafkatable.Misfit) {
	key, value, bad := l.fields.Split(schema)
	if bad != nil {
		return nil, bad
	}
	if l.partitioner == roundRobin && (len(key.Indexes) > 0 || l.mode != changelog.Append) {
		return nil, &kafkatable.Misfit{Option: "sink.partitioner", Detail: "is 'round-robin', which would put a row's changes out of order; " +
			"it suits only json or csv with no key"}
	}
	names := row.Names(schema.Columns)
	e := &encoder{
		schema: row.Schema{Columns: slices.Clone(schema.Columns), Key: slices.Clone(schema.Key)},
		layout: l, keyIndexes: key.Indexes, valueIndexes: value.Indexes,
		timeIndex: slices.Index(names, l.written[kafkatable.Timestamp]), headersIndex: slices.Index(names, l.written[kafkatable.Headers]),
	}
	var err error
	if e.appendValue, err = l.value.NewEncoder(value.Columns); err != nil {
		return nil, &kafkatable.Misfit{Option: "value.format", Detail: "does not fit: " + err.Error()}
	}
	if len(key.Indexes) > 0 {
		if e.appendKey, err = l.keyFormat().NewEncoder(key.Columns); err != nil {
			return nil, &kafkatable.Misfit{Option: "key.format", Detail: "does not fit: " + err.Error()}
		}
	}
	return e, nil
}

// keyFormat is json for a primary key that only chooses the partition.
func (l *layout) keyFormat() format.Output {
	if l.key != nil {
		return *l.key
	}
	return json.Format.ReadOutput(connector.NewOptions(nil), "key.", format.InKey)
}
