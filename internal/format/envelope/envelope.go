// Package envelope has what the changelog formats share that wrap JSON rows in a JSON envelope.
package envelope

import (
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/internal/format/json"
	"github.com/joinery/joinery/row"
)

// maxEnvelopeDepth bounds the nesting of a change, since gjson checks it by recursion.
const maxEnvelopeDepth = 256

// Reader takes the rows out of one table's envelopes. It is not safe for concurrent use.
type Reader struct {
	Columns, KeyColumns []row.Column
	// Keyed and Key are as in format.Input.NewChangeDecoder.
	Keyed bool
	Key   []int
	// Into takes the rows of the current record, and Change the rest of what it says.
	Into   *row.Batch
	Change format.Change

	decodeRow, decodeKey format.Decoder
	keyOnly              row.Batch
}

// Input reads a changelog whose rows are written as s says. newUnwrap makes the function that takes an envelope apart.
func Input(s decode.Settings, newUnwrap func(*Reader) func(gjson.Result) error) format.Input {
	s.NewParser = json.NewParser
	newDecoder := func(columns []row.Column, keyed bool, key []int) (format.ChangeDecoder, error) {
		c := &Reader{Columns: columns, Keyed: keyed, Key: key}
		for _, i := range key {
			c.KeyColumns = append(c.KeyColumns, columns[i])
		}
		c.decodeRow, c.decodeKey = format.TextDecoder(columns, s), format.TextDecoder(c.KeyColumns, s)
		unwrap := newUnwrap(c)
		return func(record []byte, into *row.Batch) (format.Change, error) {
			c.Into, c.Change = into, format.Change{}
			if len(record) == 0 {
				return c.Change, nil
			}
			envelope, err := Parse(record)
			if err == nil {
				err = unwrap(envelope)
			}
			return c.Change, err
		}, nil
	}
	return format.Input{NewChangeDecoder: newDecoder}
}

// Parse checks a record and returns its envelope.
func Parse(record []byte) (gjson.Result, error) {
	text := row.Bytes(record).Text()
	if nestsTooDeep(text) || !gjson.Valid(text) {
		return gjson.Result{}, fmt.Errorf("the record is not valid JSON of at most %d levels", maxEnvelopeDepth)
	}
	return gjson.Parse(text), nil
}

// Add takes a row that an envelope holds in a field.
func (c *Reader) Add(field string, object gjson.Result, weight int64) error {
	if !object.IsObject() {
		return fmt.Errorf(`"%s" must hold a row, as a JSON object`, field)
	}
	text := row.String(object.Raw).Bytes()
	if weight < 0 && c.Keyed {
		return c.retractKey(text)
	}
	if err := c.decodeRow(text, c.Into); err != nil {
		return err
	}
	c.Into.Weights[c.Into.Len()-1] = weight
	return nil
}

func (c *Reader) retractKey(object []byte) error {
	values := c.Into.Add(-1)
	clear(values)
	if len(c.Key) == 0 {
		return nil
	}
	c.keyOnly.Reset(len(c.Key))
	if err := c.decodeKey(object, &c.keyOnly); err != nil {
		return err
	}
	for from, to := range c.Key {
		values[to] = c.keyOnly.Values[from]
	}
	return nil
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
