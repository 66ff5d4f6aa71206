package lookup

import (
	"encoding/hex"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/joinery/joinery/dimension/mysql/internal/sqltype"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/decimal"
	"github.com/joinery/joinery/row"
)

// comparison is how one column is compared with keys: in its own type wherever that can be, so that its index
// serves. A literal is only ever hex or checked digits, so no key can be read as SQL.
type comparison struct {
	side string
	// literal fails for a key that the column cannot hold.
	literal func(dst []byte, key row.Value) ([]byte, bool)
}

// The text of the values that the server gives.
var (
	numberShape = regexp.MustCompile(`^-?\d{1,65}(\.\d{1,38})?$`)
	dateShape   = regexp.MustCompile(`^\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d{1,6})?)?$`)
	timeShape   = regexp.MustCompile(`^-?(\d\d|[1-7]\d\d|8[0-2]\d|83[0-8]):[0-5]\d:[0-5]\d(\.\d{1,6})?$`)
)

// canHold reports whether a key is within its column's declared type and character set.
func canHold(t *row.Type, key row.Value) bool {
	switch {
	case key.IsNull():
		return false
	case t.Kind.IsInteger():
		limit := codec.MaxInteger(t.Kind)
		return key.Int() <= limit && key.Int() >= ^limit
	case t.Kind == row.KindDecimal:
		return decimal.Fits(key, t.Precision)
	case t.Collation != nil:
		// A collation gives text that it cannot weigh a mark of its own, and leaves it as it is.
		const foreign = "\x02"
		return string(t.Collation.AppendKey(nil, key.Text())) != foreign+key.Text()
	}
	return true
}

// compare chooses by the server's type and the declared one. The keys are the given part of each row.
func compare(source sqltype.Column, column *row.Column, keys *row.Batch, part int) comparison {
	name, t := row.QuoteName(column.Name), &column.Type
	switch {
	case source.Family == sqltype.Text:
		return compareText(name, source, t)
	case source.Family == sqltype.Bytes && (strings.HasSuffix(source.TypeName, "BINARY") || strings.HasSuffix(source.TypeName, "BLOB")):
		return comparison{name, hexLiteral("", "")}
	case source.Family == sqltype.Bytes:
		return comparison{"CAST(" + name + " AS BINARY)", hexLiteral("", "")}
	case source.Family == sqltype.Null:
		return everyRow
	case source.Family == sqltype.Time:
		return comparison{name, timeLiteral(t, source.Precision)}
	case source.IsDate():
		return compareDate(name, source, t, keys, part)
	case t.Kind == row.KindBoolean:
		return comparison{name + " <> 0", integerLiteral}
	case source.Family == sqltype.Float:
		return comparison{name, floatLiteral(t, 32)}
	case source.Family == sqltype.Double && t.Kind == row.KindFloat:
		return comparison{"CAST(" + name + " AS FLOAT)", floatLiteral(t, 32)}
	case source.Family == sqltype.Double:
		return comparison{name, floatLiteral(t, 64)}
	case t.Kind.IsInteger():
		return comparison{name, integerLiteral}
	case t.Kind.IsBinary():
		return comparison{name, bitsLiteral}
	default:
		return comparison{name, numberLiteral(t)}
	}
}

// everyRow leaves the matching to Joinery, where the server cannot read a column as Joinery does.
var everyRow = comparison{"0", func(dst []byte, _ row.Value) ([]byte, bool) { return append(dst, '0'), true }}

func compareText(name string, source sqltype.Column, t *row.Type) comparison {
	asText := "CONVERT(" + name + " USING utf8mb4)"
	switch {
	case t.Kind.IsText() && t.Collation != nil:
		charset, _, _ := strings.Cut(t.Collation.Name, "_")
		collated := " USING " + row.QuoteName(charset) + ") COLLATE " + row.QuoteName(t.Collation.Name)
		// The text of JSON is compared, and a column whose collation has changed matches by the old one until that is followed.
		if source.TypeName == "JSON" || source.Collation != t.Collation.Name {
			name = "CONVERT(" + name + collated
		}
		return comparison{name, hexLiteral("CONVERT(_utf8mb4 ", collated)}
	case t.Kind.IsText() && (source.TypeName == "UUID" || strings.HasPrefix(source.TypeName, "INET")):
		return comparison{name, hexLiteral("_utf8mb4 ", "")}
	case t.Kind.IsText() || t.Kind.IsBinary():
		return comparison{"CAST(" + asText + " AS BINARY)", hexLiteral("", "")}
	case t.Kind == row.KindFloat:
		return comparison{"CAST(" + asText + " AS FLOAT)", floatLiteral(t, 32)}
	case t.Kind.IsInteger() || t.Kind == row.KindDecimal:
		return comparison{"CAST(" + asText + " AS DECIMAL(65, " + strconv.Itoa(min(t.Scale, 30)) + "))", numberLiteral(t)}
	}
	return everyRow
}

func compareDate(name string, source sqltype.Column, t *row.Type, keys *row.Batch, part int) comparison {
	moment := func(key row.Value) (time.Time, bool) {
		switch {
		case t.Kind == row.KindDate:
			return sqltype.DayStart(key), true
		case t.Kind.IsText():
			at, err := time.Parse(time.DateTime, key.Text())
			if err != nil {
				at, err = time.Parse(time.DateOnly, key.Text())
			}
			return at, err == nil && at.Nanosecond()%1000 == 0
		}
		return key.Time(), key.Nanos() == 0
	}
	for i := 0; t.Kind.IsText() && i < keys.Len(); i++ {
		// Read as text, a date that the calendar lacks is a value, though the server takes no literal for it.
		if at, ok := moment(keys.Row(i)[part]); (!ok || at.Year() == 0) && dateShape.MatchString(keys.Row(i)[part].Text()) {
			return comparison{"CAST(" + name + " AS BINARY)", hexLiteral("", "")}
		}
	}
	return comparison{name, func(dst []byte, key row.Value) ([]byte, bool) {
		at, ok := moment(key)
		ok = ok && at.Year() >= 0 && at.Year() <= 9999 && (source.Family != sqltype.Timestamp || at.Unix() >= 0 && at.Unix() <= math.MaxUint32)
		if source.Family == sqltype.Date {
			return append(at.AppendFormat(append(dst, "DATE'"...), time.DateOnly), '\''), ok
		}
		return append(at.AppendFormat(append(dst, "TIMESTAMP'"...), "2006-01-02 15:04:05.999999"), '\''), ok
	}}
}

func integerLiteral(dst []byte, key row.Value) ([]byte, bool) {
	return strconv.AppendInt(dst, key.Int(), 10), true
}

func bitsLiteral(dst []byte, key row.Value) ([]byte, bool) {
	var n uint64
	for _, b := range key.Bytes() {
		n = n<<8 | uint64(b)
	}
	return strconv.AppendUint(dst, n, 10), len(key.Bytes()) <= 8
}

func hexLiteral(before, after string) func([]byte, row.Value) ([]byte, bool) {
	return func(dst []byte, key row.Value) ([]byte, bool) {
		dst = hex.AppendEncode(append(append(dst, before...), "x'"...), key.Bytes())
		return append(append(dst, '\''), after...), true
	}
}

// appendPlain appends a key as the server would print it, with no exponent.
func appendPlain(dst []byte, t *row.Type, key row.Value) []byte {
	switch t.Kind {
	case row.KindFloat:
		return strconv.AppendFloat(dst, key.Float(), 'f', -1, 32)
	case row.KindDouble:
		return strconv.AppendFloat(dst, key.Float(), 'f', -1, 64)
	}
	return codec.AppendText(dst, t, key)
}

func numberLiteral(t *row.Type) func([]byte, row.Value) ([]byte, bool) {
	return func(dst []byte, key row.Value) ([]byte, bool) {
		longer := appendPlain(dst, t, key)
		return longer, numberShape.Match(longer[len(dst):])
	}
}

// timeLiteral gives a time of day all of the column's digits, since MySQL's IN compares a TIME as text.
func timeLiteral(t *row.Type, precision int) func([]byte, row.Value) ([]byte, bool) {
	layout := strings.TrimSuffix(time.TimeOnly+"."+strings.Repeat("0", min(precision, 6)), ".")
	return func(dst []byte, key row.Value) ([]byte, bool) {
		text := key.Text()
		if t.Kind == row.KindTime {
			text = time.Unix(0, key.Int()).UTC().Format(layout)
		}
		return append(dst, "'"+text+"'"...), timeShape.MatchString(text)
	}
}

// floatLiteral writes the double that a column of so many bits is widened to for a comparison.
func floatLiteral(t *row.Type, bits int) func([]byte, row.Value) ([]byte, bool) {
	return func(dst []byte, key row.Value) ([]byte, bool) {
		f, err := strconv.ParseFloat(string(appendPlain(nil, t, key)), bits)
		return strconv.AppendFloat(dst, f, 'e', -1, 64), err == nil && !math.IsNaN(f) && !math.IsInf(f, 0)
	}
}

// keysInUTC replaces one part of each key by the text of its instants, so a key may come out twice or not at all.
func keysInUTC(places []int, keys *row.Batch, part int, typ *row.Type, zone *time.Location) ([]int, *row.Batch) {
	converted := &row.Batch{Width: keys.Width}
	var kept []int
	for i, place := range places {
		for _, text := range sqltype.UTCTexts(typ, keys.Row(i)[part], zone) {
			key := converted.Add(1)
			copy(key, keys.Row(i))
			key[part] = row.String(text)
			kept = append(kept, place)
		}
	}
	return kept, converted
}
