package envelope

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/tidwall/gjson"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/ingest"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// maxEnvelopeDepth bounds the nesting of a change, since gjson checks it by recursion.
const maxEnvelopeDepth = 256

// changes takes the rows that an envelope holds.
type changes struct {
	decodeRow Decoder
	keyed     bool
	into      *row.Batch
}

func (c *changes) add(field string, object gjson.Result, weight int64) error {
	if !object.IsObject() {
		return fmt.Errorf(`"%s" must hold a row, as a JSON object`, field)
	}
	if err := c.decodeRow(row.String(object.Raw).Bytes(), c.into); err != nil {
		return err
	}
	c.into.Weights[c.into.Len()-1] = weight
	return nil
}

func changeInput(reading ingest.Options, metadata map[string]string, unwrap func(gjson.Result, *changes) error) Input {
	return Input{Retracts: true, Metadata: metadata, NewDecoder: func(columns []row.Column, keyed bool) (Decoder, error) {
		c := &changes{decodeRow: newRowDecoder(columns, reading), keyed: keyed}
		return func(record []byte, into *row.Batch) error {
			if len(record) == 0 { // a tombstone follows a delete only so that the topic can be compacted
				return nil
			}
			text := row.Bytes(record).Text()
			if nestsTooDeep(text) || !gjson.Valid(text) {
				return fmt.Errorf("the record is not valid JSON of at most %d levels", maxEnvelopeDepth)
			}
			c.into = into
			return unwrap(gjson.Parse(text), c)
		}, nil
	}}
}

func nestsTooDeep(text string) bool {
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= maxEnvelopeDepth; i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '{' || c == '['):
			depth++
		case !quoted && (c == '}' || c == ']'):
			depth--
		}
	}
	return depth > maxEnvelopeDepth
}

func readChangeObject(change gjson.Result, c *changes) error {
	switch op := change.Get("op").Str; op {
	case "+I", "+U":
		return c.add("row", change.Get("row"), 1)
	case "-U", "-D":
		return c.add("row", change.Get("row"), -1)
	default:
		return fmt.Errorf(`"op" is %s, but must be +I, -U, +U or -D`, codec.Quote(op))
	}
}

func debeziumMetadata(root string) map[string]string {
	return map[string]string{
		"schema": "schema", "ingestion-timestamp": root + "ts_ms", "source.timestamp": root + "source.ts_ms", "source.database": root + "source.db",
		"source.schema": root + "source.schema", "source.table": root + "source.table", "source.properties": root + "source",
	}
}

func debeziumInput(reading ingest.Options, hasSchema bool) Input {
	root := ""
	if hasSchema {
		root = "payload."
	}
	return changeInput(reading, debeziumMetadata(root), func(change gjson.Result, c *changes) error {
		if hasSchema {
			change = change.Get("payload")
		}
		return readDebezium(change, c)
	})
}

func readDebezium(change gjson.Result, c *changes) error {
	op := change.Get("op").Str
	switch op {
	case "c", "r":
		return c.add("after", change.Get("after"), 1)
	case "u", "d":
	default:
		if change.Get("payload").Exists() {
			return errors.New(`the change is inside "payload", so set the format's 'schema-include' to 'true'`)
		}
		return fmt.Errorf(`"op" is %s, but must be c, r, u or d`, codec.Quote(op))
	}
	if before := change.Get("before"); before.IsObject() {
		if err := c.add("before", before, -1); err != nil {
			return err
		}
	} else if op == "d" || !c.keyed {
		return errors.New(`"before" is null, so the old row is unknown; for PostgreSQL, set the table's REPLICA IDENTITY to FULL`)
	}
	if op == "d" {
		return nil
	}
	return c.add("after", change.Get("after"), 1)
}

func canalMetadata() map[string]string {
	return map[string]string{
		"database": "database", "table": "table", "sql-type": "sqlType", "pk-names": "pkNames", "ingestion-timestamp": "ts", "event-timestamp": "es",
	}
}

func canalInput(reading ingest.Options, options *connector.Options, prefix string) Input {
	options.Ignore(prefix+"database", prefix+"table")
	database, table := ReadPattern(options, prefix+"database.include"), ReadPattern(options, prefix+"table.include")
	return changeInput(reading, canalMetadata(), func(change gjson.Result, c *changes) error {
		if database != nil && !database.MatchString(change.Get("database").Str) || table != nil && !table.MatchString(change.Get("table").Str) {
			return nil
		}
		return readCanal(change, c)
	})
}

// ReadPattern reads an option that is a regular expression for a whole name. It is nil if the option is not set.
func ReadPattern(options *connector.Options, key string) *regexp.Regexp {
	text, ok := options.Lookup(key)
	if !ok {
		return nil
	}
	if _, err := regexp.Compile(text); err != nil {
		options.Fail(key, "is not a regular expression: %v", err)
		return nil
	}
	pattern, err := regexp.Compile("^(?:" + text + ")$")
	if err != nil {
		options.Fail(key, "is not a regular expression: %v", err)
	}
	return pattern
}

func readCanal(change gjson.Result, c *changes) error {
	kind, weight := change.Get("type").Str, int64(1)
	switch {
	case kind == "DELETE":
		weight = -1
	case kind == "INSERT", kind == "UPDATE":
	case kind == "CREATE", change.Get("isDdl").Bool() && kind != "TRUNCATE":
		return nil
	default:
		return fmt.Errorf(`"type" is %s, but must be INSERT, UPDATE or DELETE`, codec.Quote(kind))
	}
	data, old := change.Get("data"), change.Get("old").Array()
	if !data.IsArray() {
		return errors.New(`"data" must be an array of rows`)
	}
	for i, after := range data.Array() {
		if kind == "UPDATE" {
			if i >= len(old) || !old[i].IsObject() {
				return errors.New(`"old" must have an object for each row of "data"`)
			}
			if err := c.add("old", overlay(after, old[i]), -1); err != nil {
				return err
			}
		}
		if err := c.add("data", after, weight); err != nil {
			return err
		}
	}
	return nil
}

// overlay returns an object with the fields of top, and those of base that top lacks.
func overlay(base, top gjson.Result) gjson.Result {
	merged, seen := []byte{'{'}, map[string]bool{}
	take := func(name, value gjson.Result) bool {
		if !seen[name.Str] {
			if len(seen) > 0 {
				merged = append(merged, ',')
			}
			merged, seen[name.Str] = append(append(append(merged, name.Raw...), ':'), value.Raw...), true
		}
		return true
	}
	top.ForEach(take)
	base.ForEach(take)
	return gjson.ParseBytes(append(merged, '}'))
}
