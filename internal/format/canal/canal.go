// Package canal is the format 'canal-json', which Alibaba's Canal writes from MySQL's binlog.
package canal

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/tidwall/gjson"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/envelope"
	"github.com/joinery/joinery/internal/format/json"
	"github.com/joinery/joinery/row"
)

// Format is 'canal-json'.
var Format = &format.Format{
	Name:      "canal-json",
	Changelog: true,
	Settings:  json.Format.Settings,
	Metadata: map[string]string{
		"database": "database", "table": "table", "sql-type": "sqlType", "pk-names": "pkNames",
		"ingestion-timestamp": "ts", "event-timestamp": "es",
	},
	Input:  input,
	Output: output,
}

// output writes the whole old row of an update, since readers take a column that is missing from it as unchanged.
func output(o format.Options) format.Output {
	o.Ignore(o.Prefix+"database.include", o.Prefix+"table.include")
	var end []byte
	if database := o.String(o.Prefix+"database", ""); database != "" {
		end = codec.AppendString(append(end, `,"database":`...), database)
	}
	if table := o.String(o.Prefix+"table", ""); table != "" {
		end = codec.AppendString(append(end, `,"table":`...), table)
	}
	end = append(end, '}')
	out := json.Output(o, codec.FlinkSQL, func(appendRow json.AppendRow, dst []byte, op changelog.Op, before, values []row.Value) []byte {
		dst = appendRow(append(dst, `{"data":[`...), values)
		switch {
		case op.Retracts():
			dst = append(dst, `],"type":"DELETE"`...)
		case before != nil:
			dst = append(appendRow(append(dst, `],"old":[`...), before), `],"type":"UPDATE"`...)
		default:
			dst = append(dst, `],"type":"INSERT"`...)
		}
		return append(dst, end...)
	})
	out.PairsUpdates = true
	return out
}

func input(o format.Options) format.Input {
	json.AcceptForReading(o)
	o.Ignore(o.Prefix+"database", o.Prefix+"table")
	o.Settings.NullZeroDates = true
	databases, tables := format.ReadPattern(o.Options, o.Prefix+"database.include"), format.ReadPattern(o.Options, o.Prefix+"table.include")
	newUnwrap := func(c *envelope.Reader) func(gjson.Result) error {
		return func(change gjson.Result) error {
			database, table := change.Get("database").Str, change.Get("table").Str
			if databases != nil && !databases.MatchString(database) || tables != nil && !tables.MatchString(table) {
				return nil
			}
			if table != "" {
				c.Change.Table = database + "." + table
			}
			batch := change.Get("id").Int()
			c.Change.Order = format.Order{Marks: [6]int64{change.Get("ts").Int(), change.Get("es").Int(), batch}, Batch: batch}
			return readChange(c, change)
		}
	}
	return envelope.Input(o.Settings, newUnwrap)
}

// partitionTruncate matches a statement that deletes only some rows, and gives no event for them.
var partitionTruncate = regexp.MustCompile(`(?is)\bALTER\s+TABLE\b.*\bTRUNCATE\s+PARTITION\b`)

func readChange(c *envelope.Reader, change gjson.Result) error {
	kind := change.Get("type").Str
	switch {
	case kind == "INSERT", kind == "UPDATE", kind == "DELETE":
	case partitionTruncate.MatchString(change.Get("sql").Str):
		return errors.New("a partition was truncated, but the record does not say which rows it had")
	case kind == "TRUNCATE":
		c.Change.Truncate = true
		return nil
	case kind == "CREATE", change.Get("isDdl").Bool():
		return nil
	default:
		return fmt.Errorf(`"type" is %s, but must be INSERT, UPDATE, DELETE or TRUNCATE`, codec.Quote(kind))
	}
	data, old := change.Get("data"), change.Get("old").Array()
	if !data.IsArray() {
		return errors.New(`"data" must be an array of rows`)
	}
	rows := data.Array()
	for i, written := range rows {
		var changed gjson.Result
		if i < len(old) {
			changed = old[i]
		}
		start := c.Into.Len()
		err := addRow(c, kind, written, changed)
		if len(rows) == 1 {
			return err
		}
		if err != nil {
			c.Into.Truncate(start)
		}
		c.Change.Parts = append(c.Change.Parts, format.Part{Rows: c.Into.Len() - start, Fault: err, Input: written.Raw})
	}
	return nil
}

// addRow takes a row of "data", and the old values of the fields that an update changed.
func addRow(c *envelope.Reader, kind string, written, old gjson.Result) error {
	switch {
	case kind == "DELETE":
		return c.Add("data", written, -1)
	case kind == "UPDATE" && old.IsObject():
		if err := c.Add("old", overlay(written, old), -1); err != nil {
			return err
		}
	case kind == "UPDATE" && !c.Keyed:
		return errors.New(`"old" must have an object for each row of "data"`)
	}
	return c.Add("data", written, 1)
}

// overlay returns an object with the fields of top, and those of base that top lacks.
func overlay(base, top gjson.Result) gjson.Result {
	merged, seen := []byte{'{'}, map[string]bool{}
	take := func(name, value gjson.Result) bool {
		if !seen[name.Str] {
			if len(seen) > 0 {
				merged = append(merged, ',')
			}
			merged = append(append(append(merged, name.Raw...), ':'), value.Raw...)
			seen[name.Str] = true
		}
		return true
	}
	top.ForEach(take)
	base.ForEach(take)
	return gjson.ParseBytes(append(merged, '}'))
}
