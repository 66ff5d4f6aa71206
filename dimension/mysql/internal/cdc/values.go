package cdc

import (
	"context"
	"database/sql/driver"
	"encoding/binary"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/joinery/joinery/dimension/mysql/internal/binlog"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/sqltype"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/row"
)

// loggedColumn turns a value of the binlog into the cell that a scan gets for it.
type loggedColumn struct {
	sqltype.Column
	// ordinal is its place in the MySQL table.
	ordinal int
	charset string
	labels  []string // of an ENUM or SET
	// readable is false for a type whose logged form is not understood.
	readable bool
	decoder  *sqltype.Decoder
	fixed    row.Value // of a METADATA column
}

// logLayout reads the row images of one table as rows of a schema.
type logLayout struct {
	source    *table.Source
	sources   sqltype.Columns // the MySQL table's
	columns   []loggedColumn  // one for each of the schema's
	readable  []int           // the places of the readable ones among them
	versioned bool            // it is one of MariaDB's system-versioned tables
}

// readLogLayout asks the table, since by default the log has no names, signs or character sets.
func readLogLayout(ctx context.Context, conn *mysqlconn.Conn, t *table.Source, schema *row.Schema) (*logLayout, error) {
	records, err := conn.Query(ctx, "SHOW FULL COLUMNS FROM "+t.From)
	if err != nil {
		return nil, err
	}
	versioned, err := checkLogged(ctx, conn, t)
	if err != nil {
		return nil, err
	}
	l := &logLayout{source: t, versioned: versioned, columns: make([]loggedColumn, len(schema.Columns))}
	for _, record := range records {
		l.sources = append(l.sources, sqltype.Parse(record[0], record[1], record[2]))
	}
	names := l.sources.Names()
	for i, column := range schema.Columns {
		c := &l.columns[i]
		if value, ok := t.Metadata(column.Name); ok {
			c.fixed, c.readable = row.String(value), true
		} else if at := row.Match(names, column.Name); at >= 0 {
			*c = newLoggedColumn(l.sources[at], at, records[at][1])
			c.decoder, err = sqltype.NewDecoder(t.Label, l.sources[at:at+1], schema.Columns[i:i+1], t.Zone)
			c.readable = c.readable && err == nil
		}
		if c.readable {
			l.readable = append(l.readable, i)
		}
	}
	return l, nil
}

func newLoggedColumn(source sqltype.Column, ordinal int, typ string) loggedColumn {
	c := loggedColumn{Column: source, ordinal: ordinal, readable: true}
	c.charset, _, _ = strings.Cut(source.Collation, "_")
	switch c.TypeName {
	case "JSON", "UUID", "INET4", "INET6":
		c.readable = false
	case "ENUM", "SET":
		// The server shows a character beyond the basic plane as a question mark, and escapes some others.
		c.labels, c.readable = parseLabels(typ), !strings.ContainsAny(typ, `?\`)
	default:
		c.readable = !strings.Contains(typ, "/*") && (c.Family != sqltype.Decimal || !strings.Contains(typ, "zerofill"))
	}
	return c
}

// parseLabels reads the list in a type such as enum('a','b'), where a quote within a label is doubled.
func parseLabels(typ string) (labels []string) {
	parts := strings.Split(typ, "'")
	for i := 1; i < len(parts)-1; i += 2 {
		if parts[i-1] == "" {
			labels[len(labels)-1] += "'" + parts[i]
		} else {
			labels = append(labels, parts[i])
		}
	}
	return labels
}

// ordinals finds each column in an event's images, or returns nil if those are of another shape.
func (l *logLayout) ordinals(rows *binlog.Rows) []int {
	if l == nil || len(rows.Changes) == 0 {
		return nil
	}
	first := rows.Changes[0]
	if len(rows.Names) == 0 && max(len(first.Before), len(first.After)) != len(l.sources) {
		return nil
	}
	places := make([]int, len(l.columns))
	for i := range l.columns {
		c := &l.columns[i]
		places[i] = c.ordinal
		if len(rows.Names) > 0 {
			places[i] = slices.IndexFunc(rows.Names, func(name []byte) bool { return string(name) == c.Name })
		}
	}
	return places
}

// read decodes the given columns of an image into values, which last until the next call, and reports whether all are exact.
func (l *logLayout) read(values []row.Value, image []any, places, columns []int) bool {
	for _, i := range columns {
		c := &l.columns[i]
		values[i] = c.fixed
		if !c.fixed.IsNull() {
			continue
		}
		if !c.readable || places[i] < 0 {
			return false
		}
		cell, exact := c.cell(image[places[i]])
		c.decoder.Memory = c.decoder.Memory[:0]
		if !exact || c.decoder.Decode(values[i:i+1], []driver.Value{cell}) != nil {
			return false
		}
	}
	return true
}

// cell checks the logged type, since the image may be from before an ALTER.
func (c *loggedColumn) cell(logged any) (cell driver.Value, exact bool) {
	switch v := logged.(type) {
	case nil:
		return nil, true
	case float32:
		return v, c.Family == sqltype.Float
	case float64:
		return v, c.Family == sqltype.Double
	case string:
		return c.textCell([]byte(v))
	case []byte:
		return c.textCell(v)
	}
	if v := reflect.ValueOf(logged); v.CanInt() {
		return c.integerCell(uint64(v.Int()))
	} else if v.CanUint() {
		return c.integerCell(v.Uint())
	}
	return nil, false
}

var integerWidths = map[string]int{"TINYINT": 8, "SMALLINT": 16, "YEAR": 16, "MEDIUMINT": 24, "INT": 32, "BIGINT": 64}

func (c *loggedColumn) integerCell(bits uint64) (cell driver.Value, exact bool) {
	switch {
	case c.Family == sqltype.Integer:
		spare := 64 - integerWidths[c.TypeName]
		bits <<= spare
		if !c.Unsigned {
			return int64(bits) >> spare, true
		}
		bits >>= spare
		if int64(bits) >= 0 {
			return int64(bits), true
		}
		return strconv.AppendUint(nil, bits, 10), true
	case c.Family == sqltype.Bit:
		return binary.BigEndian.AppendUint64(nil, bits)[8-(c.Precision+7)/8:], true
	case c.TypeName == "ENUM" && bits == 0:
		return []byte{}, true
	case c.TypeName == "ENUM" && bits <= uint64(len(c.labels)):
		return []byte(c.labels[bits-1]), true
	case c.TypeName == "SET" && bits>>len(c.labels) == 0 && !slices.Contains(c.labels, ""):
		var members []string
		for i, label := range c.labels {
			if bits>>i&1 == 1 {
				members = append(members, label)
			}
		}
		return []byte(strings.Join(members, ",")), true
	}
	return nil, false
}

func (c *loggedColumn) textCell(text []byte) (cell driver.Value, exact bool) {
	switch {
	case c.TypeName == "BINARY": // the log drops the padding
		return append(slices.Clip(text), make([]byte, max(c.Precision-len(text), 0))...), true
	case c.Family == sqltype.Time && c.Precision > 0 && !slices.Contains(text, '.'):
		return []byte(string(text) + "." + strings.Repeat("0", c.Precision)), true
	case c.Family == sqltype.Text:
		text, exact = toUTF8(c.charset, text)
		return text, exact && c.labels == nil
	}
	return text, c.Family == sqltype.Bytes || c.Family == sqltype.Decimal || c.Family == sqltype.Time || c.IsDate()
}

// latin1Extras are the characters 0x80 to 0x9F of MySQL's latin1, which is Windows-1252 with its holes filled.
var latin1Extras = []rune("€\u0081‚ƒ„…†‡ˆ‰Š‹Œ\u008dŽ\u008f\u0090‘’“”•–—˜™š›œ\u009džŸ")

func toUTF8(charset string, text []byte) (converted []byte, exact bool) {
	switch charset {
	case "utf8", "utf8mb3", "utf8mb4":
		return text, true
	case "ucs2", "utf16", "utf16le", "utf32", "swe7":
		return nil, false
	case "latin1":
		for _, b := range text {
			r := rune(b)
			if b >= 0x80 && b < 0xA0 {
				r = latin1Extras[b-0x80]
			}
			converted = utf8.AppendRune(converted, r)
		}
		return converted, true
	}
	return text, !slices.ContainsFunc(text, func(b byte) bool { return b >= utf8.RuneSelf })
}
