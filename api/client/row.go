package client

import (
	"bytes"
	"encoding/json"
)

// Events is one event or a slice of them: anything that encodes as a JSON object, such as a struct or a Row.
type Events = any

// Row holds a value for each column. Numbers are read as json.Number, since a float64 would round BIGINT and DECIMAL.
type Row map[string]any

// UnmarshalJSON implements json.Unmarshaler.
func (r *Row) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode((*map[string]any)(r))
}
