// Package debezium is the format 'debezium-json', in which Debezium writes a database's changes.
package debezium

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/internal/format/envelope"
	"github.com/joinery/joinery/internal/format/json"
	"github.com/joinery/joinery/row"
)

// Format is 'debezium-json'.
var Format = &format.Format{
	Name:      "debezium-json",
	Changelog: true,
	Settings:  json.Format.Settings,
	// The paths start at the change, which may be inside "payload".
	Metadata: map[string]string{
		"schema": "schema", "ingestion-timestamp": "ts_ms", "source.timestamp": "source.ts_ms", "source.database": "source.db",
		"source.schema": "source.schema", "source.table": "source.table", "source.properties": "source",
	},
	Input:  input,
	Output: output,
}

const schemaOption = "schema-include"

func output(o format.Options) format.Output {
	if o.Bool(o.Prefix+schemaOption, false) {
		o.Fail(o.Prefix+schemaOption, "cannot be true for a sink, which writes no schema; remove it")
	}
	out := json.Output(o, codec.FlinkSQL, appendChange)
	out.PairsUpdates = true
	return out
}

func appendChange(appendRow json.AppendRow, dst []byte, op changelog.Op, before, values []row.Value) []byte {
	dst = append(dst, `{"before":`...)
	switch {
	case op.Retracts():
		return append(appendRow(dst, values), `,"after":null,"op":"d"}`...)
	case before != nil:
		dst = append(appendRow(dst, before), `,"after":`...)
		return append(appendRow(dst, values), `,"op":"u"}`...)
	default:
		return append(appendRow(append(dst, `null,"after":`...), values), `,"op":"c"}`...)
	}
}

func input(o format.Options) format.Input {
	json.AcceptForReading(o)
	o.Bool(o.Prefix+schemaOption, false) // each record shows whether it has a schema
	o.Settings.NewParser, o.Settings.NullZeroDates = json.NewParser, true
	settings := readConversions(o)
	in := envelope.Input(o.Settings, func(c *envelope.Reader) func(gjson.Result) error {
		d := &reader{Reader: c, values: converter{conversions: settings}}
		d.wholeRow, d.keyRow = newRowTarget(c.Columns), newRowTarget(c.KeyColumns)
		return d.read
	})
	in.NewKeyDecoder = func(columns []row.Column) format.Decoder { return newKeyDecoder(columns, o.Settings, settings) }
	return in
}

// newKeyDecoder reads a record's key, which has the values of a row and may have a schema of its own.
func newKeyDecoder(columns []row.Column, reading decode.Settings, settings conversions) format.Decoder {
	decodeRow, target := format.TextDecoder(columns, reading), newRowTarget(columns)
	values := converter{conversions: settings}
	return func(record []byte, into *row.Batch) error {
		key, err := envelope.Parse(record)
		if err != nil || !key.IsObject() {
			return decodeRow(record, into) // which says what is wrong
		}
		var schema *connectSchema
		if written, payload := key.Get("schema"), key.Get("payload"); written.Exists() && payload.IsObject() {
			key, schema = payload, values.schemas.parse(written)
		}
		if key, _, err = values.convertRow(key, target, schema); err != nil {
			return err
		}
		return decodeRow(row.String(key.Raw).Bytes(), into)
	}
}

type reader struct {
	*envelope.Reader
	values           converter
	wholeRow, keyRow *target
}

// event is the fields of an envelope, found in one pass.
type event struct {
	op, connector, table           string
	before, after, schema, payload gjson.Result
	order                          format.Order
}

func (e *event) scan(written gjson.Result) {
	written.ForEach(func(name, value gjson.Result) bool {
		switch name.Str {
		case "op":
			e.op = value.Str
		case "before":
			e.before = value
		case "after":
			e.after = value
		case "schema":
			e.schema = value
		case "payload":
			e.payload = value
		case "source":
			e.scanSource(value)
		case "ts_ms": // when Debezium sent it, which is in the order of the database's log
			e.order.Marks[0] = value.Int()
		case "ts_us":
			e.order.Marks[1] = value.Int()
		case "ts_ns":
			e.order.Marks[2] = value.Int()
		}
		return true
	})
}

func (e *event) scanSource(source gjson.Result) {
	var database, schema, table string
	source.ForEach(func(name, value gjson.Result) bool {
		switch name.Str {
		case "connector":
			e.connector = value.Str
		case "db":
			database = value.Str
		case "schema":
			schema = value.Str
		case "table":
			table = value.Str
		case "lsn":
			e.order.Marks[3] = value.Int()
		case "ts_ms":
			e.order.Marks[4] = value.Int()
		case "pos":
			e.order.Marks[5] = value.Int()
		}
		return true
	})
	if table != "" && schema != "" {
		e.table = database + "." + schema + "." + table
	} else if table != "" {
		e.table = database + "." + table
	}
}

func (d *reader) read(written gjson.Result) error {
	var e event
	e.scan(written)
	if e.op == "" && e.payload.Exists() {
		written = e.payload
		e.scan(written)
	}
	d.Change.Table, d.Change.Order = e.table, e.order
	d.values.connector = e.connector
	whole := d.values.schemas.parse(e.schema)
	schema := cmp.Or(whole.part("after"), whole.part("before")) // the two rows share one
	switch {
	case e.op == "m", written.Raw == "null": // a message from the database's log, or a tombstone that is written out
		return nil
	case e.op == "t":
		d.Change.Truncate = true
		return nil
	case e.op == "c", e.op == "r":
		return d.addAfter(e.after, schema)
	case e.op != "u" && e.op != "d":
		return fmt.Errorf(`"op" is %s, but must be c, r, u, d or t`, codec.Quote(e.op))
	}
	if err := d.addBefore(&e, schema); err != nil || e.op == "d" {
		return err
	}
	return d.addAfter(e.after, schema)
}

const fullRowAdvice = "give the table a PRIMARY KEY or, in PostgreSQL, set its REPLICA IDENTITY to FULL"

func (d *reader) addBefore(e *event, schema *connectSchema) error {
	if !e.before.IsObject() {
		if !d.Keyed {
			return errors.New(`"before" is null, so the old row is unknown; ` + fullRowAdvice)
		}
		if e.op == "d" {
			d.Change.NeedsKey = true
			clear(d.Into.Add(-1))
		}
		return nil
	}
	target := d.wholeRow
	if d.Keyed {
		target = d.keyRow
	}
	before, unavailable, err := d.values.convertRow(e.before, target, schema)
	if err != nil {
		return err
	}
	if len(unavailable) > 0 {
		return errUnavailable(target.columns[unavailable[0]])
	}
	return d.Add("before", before, -1)
}

func (d *reader) addAfter(written gjson.Result, schema *connectSchema) error {
	after, unavailable, err := d.values.convertRow(written, d.wholeRow, schema)
	if err != nil {
		return err
	}
	if err := d.Add("after", after, 1); err != nil {
		return err
	}
	last := d.Into.Len() - 1
	for _, i := range unavailable {
		hasBefore := last > 0 && !d.Into.Row(last - 1)[i].IsNull()
		switch {
		case hasBefore:
			d.Into.Row(last)[i] = d.Into.Row(last - 1)[i]
		case d.Keyed && !slices.Contains(d.Key, i):
			d.Change.Unchanged = append(d.Change.Unchanged, i)
		default:
			return errUnavailable(d.Columns[i])
		}
	}
	return nil
}

func errUnavailable(column row.Column) error {
	return fmt.Errorf("field %s: Debezium left its value out as unchanged, so the row is unknown; %s", column.Name, fullRowAdvice)
}
