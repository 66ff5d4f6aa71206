package sqltype

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Decoder turns the driver's cells into values, exactly or not at all.
type Decoder struct {
	label    string
	columns  []row.Column
	families []Family
	// zones has, for each column, the zone whose wall clock it is read as, or nil.
	zones []*time.Location
	// Memory holds the text and bytes of the decoded values. The caller empties it once those are no longer needed.
	Memory  []byte
	digits  []byte
	printed []byte
	wall    []byte
}

// NewDecoder reads each of the sources as the column at the same place. Errors call their table label.
func NewDecoder(label string, sources Columns, columns []row.Column, zone *time.Location) (*Decoder, error) {
	d := &Decoder{label: label, columns: columns}
	for i, column := range columns {
		if !sources[i].ReadableAs(column.Type) {
			return nil, sources[i].Mismatch(problem.SourceFailed, label, column)
		}
		d.families = append(d.families, sources[i].Family)
		d.zones = append(d.zones, sources[i].ZoneFor(&column.Type, zone))
	}
	return d, nil
}

var (
	errInexact = errors.New("digits would be lost")
	errNotText = errors.New("it is not UTF-8")
	errRange   = errors.New("it is out of range")
)

// Decode converts one row.
func (d *Decoder) Decode(values []row.Value, cells []driver.Value) (err error) {
	for i, cell := range cells {
		column := &d.columns[i]
		switch cell := cell.(type) {
		case nil:
			values[i] = row.Null
		case int64:
			values[i], err = d.integer(&column.Type, cell)
		case []byte:
			if zone := d.zones[i]; zone != nil {
				d.wall = appendWallClock(d.wall[:0], cell, zone)
				cell = d.wall
			}
			values[i], err = d.bytes(&column.Type, d.families[i], cell)
		case float64:
			values[i], err = d.float(&column.Type, cell, 64)
		case float32:
			values[i], err = d.float(&column.Type, float64(cell), 32)
		default:
			err = fmt.Errorf("it arrived as %T", cell)
		}
		if err != nil {
			return problem.New(problem.SourceFailed, "column %s of %s holds %s, which cannot be read as %s: %v; "+
				"declare a type that holds it", row.QuoteName(column.Name), d.label, quoteCell(cell), column.Type, err)
		}
		if column.Type.NotNull && values[i].IsNull() {
			return problem.New(problem.SourceFailed, "column %s of %s holds NULL or a zero date, but is NOT NULL or "+
				"part of the key; correct the row, or declare the column without either", row.QuoteName(column.Name), d.label)
		}
	}
	return nil
}

func quoteCell(cell driver.Value) string {
	if b, ok := cell.([]byte); ok {
		return codec.Quote(string(b))
	}
	return fmt.Sprint(cell)
}

// keep copies b out of the driver's buffer, which the next row overwrites.
func (d *Decoder) keep(b []byte) row.Value {
	start := len(d.Memory)
	d.Memory = append(d.Memory, b...)
	return row.Bytes(d.Memory[start:])
}

func (d *Decoder) integer(t *row.Type, n int64) (row.Value, error) {
	if t.Kind.IsInteger() {
		if limit := codec.MaxInteger(t.Kind); n > limit || n < ^limit {
			return row.Null, errRange
		}
		return row.Int(n), nil
	}
	d.digits = strconv.AppendInt(d.digits[:0], n, 10)
	return d.number(t, d.digits)
}

func (d *Decoder) float(t *row.Type, f float64, bits int) (row.Value, error) {
	if t.Kind == row.KindDouble || t.Kind == row.KindFloat && float64(float32(f)) == f {
		return row.Float(f), nil
	}
	d.digits = strconv.AppendFloat(d.digits[:0], f, 'f', -1, bits)
	return d.number(t, d.digits)
}

func (d *Decoder) bytes(t *row.Type, from Family, b []byte) (row.Value, error) {
	text := row.Bytes(b).Text()
	switch {
	case t.Kind.IsBinary():
		return d.keep(b), nil
	case from == Bit:
		var n uint64
		for _, part := range b {
			n = n<<8 | uint64(part)
		}
		d.digits = strconv.AppendUint(d.digits[:0], n, 10)
		return d.number(t, d.digits)
	case t.Kind.IsText():
		if !utf8.Valid(b) {
			return row.Null, errNotText
		}
		return d.keep(b), nil
	case from == Integer || from == Decimal:
		return d.number(t, b)
	case t.Kind == row.KindDate || t.Kind == row.KindTime || t.Kind.IsTimestamp():
		return moment(t, from, text)
	case t.Kind == row.KindDecimal && (len(fraction(text)) > t.Scale || strings.ContainsAny(text, "eE")):
		return row.Null, errInexact
	default:
		return codec.Parse(t, text)
	}
}

// number converts a number that is written in plain digits.
func (d *Decoder) number(t *row.Type, digits []byte) (row.Value, error) {
	text := row.Bytes(digits).Text()
	switch {
	case t.Kind.IsText():
		return d.keep(digits), nil
	case t.Kind == row.KindBoolean:
		return row.Bool(significant(text) != ""), nil
	case t.Kind.IsFloating():
		return d.floating(t, text)
	case len(fraction(text)) > t.Scale:
		return row.Null, errInexact
	case t.Kind == row.KindDecimal:
		return codec.ParseDecimal(text, t.Precision, t.Scale)
	default:
		whole, _, _ := strings.Cut(text, ".")
		return codec.Parse(t, whole)
	}
}

// floating takes a number only if the nearest FLOAT or DOUBLE prints with the same digits.
func (d *Decoder) floating(t *row.Type, text string) (row.Value, error) {
	bits := 64
	if t.Kind == row.KindFloat {
		bits = 32
	}
	f, err := strconv.ParseFloat(text, bits)
	if err != nil {
		return row.Null, errRange
	}
	d.printed = strconv.AppendFloat(d.printed[:0], f, 'f', -1, bits)
	if significant(row.Bytes(d.printed).Text()) != significant(text) {
		return row.Null, errInexact
	}
	return row.Float(f), nil
}

// significant strips a number of its sign and of the zeros that do not count.
func significant(text string) string {
	if strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return strings.TrimLeft(text, "-0")
}

// fraction returns the digits after the point, without trailing zeros.
func fraction(text string) string {
	_, rest, _ := strings.Cut(text, ".")
	end := 0
	for i := 0; i < len(rest) && rest[i] >= '0' && rest[i] <= '9'; i++ {
		if rest[i] != '0' {
			end = i + 1
		}
	}
	return rest[:end]
}

func moment(t *row.Type, from Family, text string) (value row.Value, err error) {
	const dateLength = len("2006-01-02")
	switch t.Kind {
	case row.KindTime:
		value, err = codec.ParseTime(text, t.Precision)
	case row.KindDate:
		value, err = codec.ParseDate(text)
		if len(text) > dateLength && strings.Trim(text[dateLength:], " T0:.Z") != "" {
			return row.Null, errInexact
		}
	default:
		value, err = codec.ParseTimestamp(text, t.Precision)
	}
	switch {
	case err != nil && from != Text && from != Time:
		// MySQL stores dates that the calendar lacks: zero, part zero, or the 31st of any month.
		return row.Null, nil
	case err == nil && len(fraction(text)) > t.Precision:
		return row.Null, errInexact
	}
	return value, err
}

// A MySQL TIMESTAMP is an instant. Declared as a type that has no zone, it is read as the wall clock of the table's zone.
// Sessions stay in UTC and Joinery converts, since many servers lack the tables of named zones.

// ZoneFor returns the table's zone if the column is read in it as typ, or nil if its values need no conversion.
func (c Column) ZoneFor(typ *row.Type, zone *time.Location) *time.Location {
	if c.Family != Timestamp || typ.Kind == row.KindTimestampLTZ {
		return nil
	}
	return zone
}

// appendWallClock converts the server's text of an instant. The zero date stays as it is.
func appendWallClock(dst, utc []byte, zone *time.Location) []byte {
	seconds := min(len(utc), len(time.DateTime))
	instant, err := time.Parse(time.DateTime, string(utc[:seconds]))
	if err != nil {
		return append(dst, utc...)
	}
	return append(instant.In(zone).AppendFormat(dst, time.DateTime), utc[seconds:]...)
}

// UTCTexts returns the server's text of each instant that is read as the given value: two in the hour that
// the zone's clocks repeat, and none in one that they skip.
func UTCTexts(typ *row.Type, value row.Value, zone *time.Location) []string {
	var wall time.Time
	var fraction string
	switch {
	case typ.Kind == row.KindDate:
		wall = DayStart(value)
	case typ.Kind.IsText():
		text := value.Text()
		seconds := min(len(text), len(time.DateTime))
		var err error
		wall, err = time.Parse(time.DateTime, text[:seconds])
		if err != nil {
			return []string{text}
		}
		fraction = text[seconds:]
	default:
		wall = value.Time()
		fraction = wall.Format(".999999999")
	}
	first, last, skipped := codec.InZone(wall, zone)
	if skipped {
		return nil
	}
	texts := []string{first.UTC().Format(time.DateTime) + fraction}
	if !last.Equal(first) {
		texts = append(texts, last.UTC().Format(time.DateTime)+fraction)
	}
	return texts
}

// DayStart returns the midnight, in UTC, at which a DATE starts.
func DayStart(date row.Value) time.Time {
	const secondsPerDay = 24 * 60 * 60
	return time.Unix(date.Int()*secondsPerDay, 0).UTC()
}
