package kafka

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/json"
	"github.com/joinery/joinery/internal/format/registry"
	"github.com/joinery/joinery/internal/kafkatable"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// layout is what the options say of how records become rows.
type layout struct {
	kafkatable.Fields
	key, value format.Input
	metadata   map[string]string
}

func readLayout(def connector.Definition, upsert bool) layout {
	l := layout{Fields: kafkatable.ReadFields(def, upsert), metadata: def.Metadata}
	if l.HasKey {
		l.key = registry.ByOption(def.Options, "key.format", registry.Rows, nil).ReadInput(def.Options, "key.", format.InKey)
	}
	formats := registry.Any
	if upsert {
		formats = registry.Rows
	}
	l.value = registry.ByOption(def.Options, l.ValuePrefix+"format", formats, nil).ReadInput(def.Options, l.ValuePrefix, format.InValue)
	return l
}

// part decodes a record's key or its value.
type part struct {
	indexes []int
	decode  format.Decoder
	rows    row.Batch
}

func (p *part) read(data []byte) error {
	p.rows.Reset(len(p.indexes))
	return p.decode(data, &p.rows)
}

// decoder turns records into the rows of one schema.
type decoder struct {
	*layout
	schema          *row.Schema
	key, value      part
	metadataColumns []metadataColumn
	// required lists the NOT NULL columns, and known holds the columns that the value does not give.
	required []int
	known    []row.Value
	// tombstonesDelete says that a record's key is enough to delete its row.
	tombstonesDelete bool
	// valueIsRow says that a record's value gives all of its row, and never a change.
	valueIsRow bool
	// change is what the last record of a changelog said. Its columns are numbered as the table's are.
	change format.Change
}

func (l *layout) newDecoder(schema *row.Schema) (*decoder, *kafkatable.Misfit) {
	key, value, bad := l.Split(schema)
	if bad != nil {
		return nil, bad
	}
	d := &decoder{layout: l, schema: schema, known: make([]row.Value, len(schema.Columns))}
	if err := d.prepareValue(value); err != nil {
		return nil, &kafkatable.Misfit{Option: l.ValuePrefix + "format", Detail: "does not fit: " + err.Error()}
	}
	if err := d.prepareKey(key); err != nil {
		return nil, &kafkatable.Misfit{Option: "key.format", Detail: "does not fit: " + err.Error()}
	}
	for i, column := range schema.Columns {
		if column.Type.NotNull {
			d.required = append(d.required, i)
		}
		if key := l.metadata[column.Name]; key != "" {
			d.metadataColumns = append(d.metadataColumns, metadataColumn{i, l.metadataReader(column, key)})
		}
	}
	d.valueIsRow = !l.HasKey && !l.value.Changelog && len(value.Indexes) == len(schema.Columns)
	if l.value.Changelog && !schema.Keyed() && len(d.metadataColumns) > 0 {
		return nil, &kafkatable.Misfit{Option: l.ValuePrefix + "format", Detail: "is a changelog, whose retractions cannot repeat a row's METADATA columns; " +
			"add PRIMARY KEY (…) NOT ENFORCED to the table, or remove them"}
	}
	return d, nil
}

func (d *decoder) prepareValue(value kafkatable.Part) (err error) {
	d.value.indexes = value.Indexes
	if !d.layout.value.Changelog {
		d.value.decode, err = d.layout.value.NewDecoder(value.Columns)
		return err
	}
	var key []int
	for from, to := range value.Indexes {
		if slices.Contains(d.schema.Key, to) {
			key = append(key, from)
		}
	}
	decodeChange, err := d.layout.value.NewChangeDecoder(value.Columns, d.schema.Keyed(), key)
	d.value.decode = func(record []byte, into *row.Batch) (err error) {
		d.change, err = decodeChange(record, into)
		for i, from := range d.change.Unchanged {
			d.change.Unchanged[i] = value.Indexes[from]
		}
		return err
	}
	return err
}

func (d *decoder) prepareKey(key kafkatable.Part) (err error) {
	d.key.indexes = key.Indexes
	isLacking := func(column int) bool { return !slices.Contains(key.Indexes, column) }
	givesKey := d.HasKey && d.schema.Keyed() && !slices.ContainsFunc(d.schema.Key, isLacking)
	d.tombstonesDelete = d.Upsert || (d.layout.value.Changelog && givesKey)
	// A delete that has no old row is looked for in the record's key, even if the table has no key format.
	if newDecoder := d.layout.value.NewKeyDecoder; newDecoder != nil && (!d.HasKey || d.layout.key.Format == json.Format) {
		d.key.decode = newDecoder(key.Columns)
	} else if d.HasKey {
		d.key.decode, err = d.layout.key.NewDecoder(key.Columns)
	}
	return err
}

// decode replaces the batch with a record's rows, of which there are none after an error. Where only some rows are bad,
// there is no error, and the change's parts have their faults.
func (d *decoder) decode(record *kgo.Record, into *row.Batch) error {
	into.Reset(len(d.known))
	var err error
	if d.valueIsRow {
		err = d.addValue(record, into)
	} else {
		d.change = format.Change{}
		err = d.addRows(record, into)
	}
	if err != nil {
		into.Truncate(0)
		d.change = format.Change{}
	}
	return err
}

// addValue is addRows for a table whose rows need no putting together.
func (d *decoder) addValue(record *kgo.Record, into *row.Batch) error {
	err := d.value.decode(record.Value, into)
	for i := 0; err == nil && i < into.Len(); i++ {
		err = d.checkNulls(into.Row(i), d.required)
	}
	return err
}

func (d *decoder) addRows(record *kgo.Record, into *row.Batch) error {
	if record.Value == nil && d.tombstonesDelete && (d.Upsert || record.Key != nil) {
		if err := d.readKey(record); err != nil {
			return err
		}
		into.Append(d.known, -1)
		return d.checkNulls(d.known, d.schema.Key)
	}
	if err := d.value.read(record.Value); err != nil || d.value.rows.Len() == 0 {
		return err
	}
	if err := d.readKey(record); err != nil {
		return err
	}
	onlyDeletes := slices.Max(d.value.rows.Weights) < 0
	for _, f := range d.metadataColumns {
		if onlyDeletes && !slices.Contains(d.schema.Key, f.column) {
			continue
		}
		var err error
		if d.known[f.column], err = f.read(record); err != nil {
			return fmt.Errorf("column %s: %s", d.schema.Columns[f.column].Name, problem.From(err, problem.BadEvent).Detail)
		}
	}
	if d.change.Parts == nil {
		return d.addChange(0, d.value.rows.Len(), onlyDeletes, into)
	}
	from := 0
	for i := range d.change.Parts {
		part, start := &d.change.Parts[i], into.Len()
		if err := d.addChange(from, from+part.Rows, onlyDeletes, into); err != nil {
			part.Fault = err
			into.Truncate(start)
		}
		from += part.Rows
	}
	return nil
}

// addChange adds some of the value's rows, which stand or fall together.
func (d *decoder) addChange(from, to int, onlyDeletes bool, into *row.Batch) error {
	for i := from; i < to; i++ {
		weight := d.value.rows.Weights[i]
		err := d.addRow(d.value.rows.Row(i), weight, into)
		switch {
		case err == nil:
		case weight < 0 && d.schema.Keyed() && !onlyDeletes: // an update does not need its old row's key
			into.Truncate(into.Len() - 1)
		case d.change.NeedsKey:
			return fmt.Errorf(`"before" is null, and the record's key does not name the row: %w`, err)
		default:
			return err
		}
	}
	return nil
}

func (d *decoder) readKey(record *kgo.Record) error {
	clear(d.known)
	if !d.HasKey && !d.change.NeedsKey {
		return nil
	}
	if err := d.key.read(record.Key); err != nil {
		return fmt.Errorf("the key: %s", problem.From(err, problem.BadEvent).Detail)
	}
	switch rows := d.key.rows.Len(); {
	case rows > 1:
		return errors.New("the key holds more than one row")
	case rows == 0 && d.Upsert:
		return errors.New("the record has no key, which upsert-kafka needs")
	case rows == 1:
		for from, to := range d.key.indexes {
			d.known[to] = d.key.rows.Values[from]
		}
	}
	return nil
}

// addRow prefers the value where the key has a column too, except under upsert-kafka, whose tombstones have only the key.
func (d *decoder) addRow(fromValue []row.Value, weight int64, into *row.Batch) error {
	values := into.Add(weight)
	copy(values, d.known)
	for from, to := range d.value.indexes {
		if v := fromValue[from]; !v.IsNull() && (!d.Upsert || values[to].IsNull()) {
			values[to] = v
		}
	}
	if !d.schema.Keyed() {
		return d.checkNulls(values, d.required)
	}
	if weight < 0 {
		return d.checkNulls(values, d.schema.Key)
	}
	// An update replaces its row. Deleting that first would give a temporal join a time at which the key had none.
	if last := into.Len() - 2; last >= 0 && into.Weights[last] < 0 && d.sameKey(into.Row(last), values) {
		copy(into.Row(last), values)
		into.Weights[last] = weight
		into.Truncate(last + 1)
		values = into.Row(last)
	}
	return d.checkNulls(values, d.required)
}

func (d *decoder) sameKey(a, b []row.Value) bool {
	return !slices.ContainsFunc(d.schema.Key, func(i int) bool { return !a[i].Same(b[i]) })
}

func (d *decoder) checkNulls(values []row.Value, columns []int) error {
	for _, i := range columns {
		if values[i].IsNull() && !slices.Contains(d.change.Unchanged, i) {
			return fmt.Errorf("field %s: a value is required, since it is NOT NULL or part of the key", d.schema.Columns[i].Name)
		}
	}
	return nil
}
