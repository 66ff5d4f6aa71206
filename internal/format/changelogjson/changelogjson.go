// Package changelogjson is Joinery's own format 'changelog-json', whose records are the changes that the HTTP API gives.
package changelogjson

import (
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/envelope"
	"github.com/joinery/joinery/internal/format/json"
	"github.com/joinery/joinery/row"
)

// Format is 'changelog-json'.
var Format = &format.Format{
	Name:      "changelog-json",
	Changelog: true,
	Settings:  json.Format.Settings,
	Input:     input,
	Output:    func(o format.Options) format.Output { return json.Output(o, codec.HTTP, appendChange) },
}

func input(o format.Options) format.Input {
	json.AcceptForReading(o)
	return envelope.Input(o.Settings, func(c *envelope.Reader) func(gjson.Result) error {
		return func(change gjson.Result) error {
			switch op := change.Get("op").Str; op {
			case "+I", "+U":
				return c.Add("row", change.Get("row"), 1)
			case "-U", "-D":
				return c.Add("row", change.Get("row"), -1)
			default:
				return fmt.Errorf(`"op" is %s, but must be +I, -U, +U or -D`, codec.Quote(op))
			}
		}
	})
}

func appendChange(appendRow json.AppendRow, dst []byte, op changelog.Op, _, values []row.Value) []byte {
	dst = append(append(append(dst, `{"op":"`...), op.String()...), `","row":`...)
	return append(appendRow(dst, values), '}')
}
