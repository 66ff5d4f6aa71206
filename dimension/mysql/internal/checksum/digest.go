package checksum

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/sqltype"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// Every value is spelled as UTF-8 text, in which neither of these bytes occurs.
const (
	digestSeparator = 0xFF
	digestNull      = 0xFE
)

// A digester hashes rows twice over: in SQL for the server's rows, and in Go for those that the engine holds.
//
// Equal spellings mean equal values. The reverse may fail, as for a zero date, which is held as NULL;
// that costs one fetch of the row's range.
type digester struct {
	schema  *row.Schema
	sources sqltype.Columns // of each column
	table   *table.Source
	ranges  int // a power of two
	// lead is the column that runs could follow. runBits gives their length, unless the keys are hashed.
	lead, runBits int
	// salt keeps anyone who can write to the table from preparing rows whose hashes collide.
	salt uint64
	text []byte
}

// HashWorks checks the server's hash against a known value. A server may lack a hash function, or
// answer with NULL or zeros, and then every change would look like none.
func HashWorks(ctx context.Context, conn *mysqlconn.Conn) (bool, error) {
	const probe = "joinery"
	records, err := conn.Query(ctx, "SELECT SHA2('"+probe+"', 256)")
	if mysqlconn.BlamesStatement(err) {
		return false, nil
	}
	want := sha256.Sum256([]byte(probe))
	return err == nil && len(records) == 1 && records[0][0] == hex.EncodeToString(want[:]), err
}

// isLong reports whether values may be too long to concatenate, which gives NULL past max_allowed_packet.
func isLong(c *sqltype.Column) bool {
	if c.Family == sqltype.Bytes {
		return !strings.HasSuffix(c.TypeName, "BINARY")
	}
	return c.TypeName == "JSON" || strings.HasSuffix(c.TypeName, "TEXT")
}

func (d *digester) spellSQL(t *table.Source, column int) string {
	source, name := &d.sources[column], t.Expression(d.schema.Columns[column].Name)
	text := name
	switch source.Family {
	case sqltype.Text:
		if !strings.HasPrefix(source.Collation, "utf8") {
			text = "CONVERT(" + name + " USING utf8mb4)"
		}
	case sqltype.Float, sqltype.Double:
		text = binaryFloatSQL(name)
	case sqltype.Bit, sqltype.Integer, sqltype.Decimal:
		if source.Unsigned || source.Family == sqltype.Bit {
			text = name + " + 0" // drops ZEROFILL
		}
	case sqltype.Bytes:
		if !isLong(source) {
			text = "LOWER(HEX(" + name + "))"
		}
	}
	if isLong(source) && text != name {
		text = fmt.Sprintf("IFNULL(SHA2(%s, 256), CONCAT('raw', SHA2(%s, 256)))", text, name)
	} else if isLong(source) {
		text = "SHA2(" + name + ", 256)"
	}
	return fmt.Sprintf("IFNULL(CAST(%s AS BINARY), X'%X')", text, digestNull)
}

// rangeSQL gives the range that a row is in.
func (d *digester) rangeSQL(t *table.Source) string {
	if d.runBits != hashed {
		return fmt.Sprintf("(%s & %d)", d.runSQL(), d.ranges-1)
	}
	parts := make([]string, len(d.schema.Key))
	for i, column := range d.schema.Key {
		parts[i] = d.spellSQL(t, column)
	}
	return fmt.Sprintf("(CRC32(CONCAT_WS(X'%X', %s)) & %d)", digestSeparator, strings.Join(parts, ", "), d.ranges-1)
}

// hashSQL gives 64 bits of a row's hash. A row that is too long even so differs every time.
func (d *digester) hashSQL(t *table.Source) string {
	parts := make([]string, len(d.sources))
	for i := range parts {
		parts[i] = d.spellSQL(t, i)
	}
	return fmt.Sprintf("CAST(CONV(LEFT(IFNULL(SHA2(CONCAT_WS(X'%X', X'%016X', %s), 256), SHA2(RAND(), 256)), 16), 16, 10) AS UNSIGNED)",
		digestSeparator, d.salt, strings.Join(parts, ", "))
}

// rangeOf mirrors rangeSQL.
func (d *digester) rangeOf(values []row.Value) int {
	if d.runBits != hashed {
		return int(d.runOf(values) % uint64(d.ranges))
	}
	d.text = d.text[:0]
	for _, column := range d.schema.Key {
		d.text = d.spell(append(d.text, digestSeparator), column, values[column])
	}
	return int(crc32.ChecksumIEEE(d.text[1:])) & (d.ranges - 1)
}

// hash mirrors hashSQL.
func (d *digester) hash(values []row.Value) uint64 {
	d.text = binary.BigEndian.AppendUint64(d.text[:0], d.salt)
	for column, v := range values {
		d.text = d.spell(append(d.text, digestSeparator), column, v)
	}
	return d.hashText()
}

func (d *digester) keyHash(values []row.Value) uint64 {
	d.text = row.AppendKey(binary.BigEndian.AppendUint64(d.text[:0], d.salt), values, d.schema.Key)
	return d.hashText()
}

func (d *digester) hashText() uint64 {
	sum := sha256.Sum256(d.text)
	return binary.BigEndian.Uint64(sum[:])
}

// spell mirrors spellSQL.
func (d *digester) spell(dst []byte, column int, v row.Value) []byte {
	if v.IsNull() {
		return append(dst, digestNull)
	}
	source := &d.sources[column]
	typ := &d.schema.Columns[column].Type
	start := len(dst)
	switch kind, zone := typ.Kind, source.ZoneFor(typ, d.table.Zone); {
	case zone != nil:
		dst = spellWallClock(dst, typ, v, source, zone)
	case kind.IsText() || kind.IsBinary():
		if source.Family == sqltype.Bytes && !isLong(source) {
			return hex.AppendEncode(dst, v.Bytes())
		}
		dst = append(dst, v.Bytes()...)
	case kind == row.KindDate:
		dst = spellMoment(dst, sqltype.DayStart(v), source)
	case kind.IsTimestamp():
		dst = spellMoment(dst, v.Time(), source)
	case kind.IsFloating() && source.IsFloating():
		dst = spellBinaryFloat(dst, v.Float())
	case kind.IsFloating():
		dst = rescale(strconv.AppendFloat(dst, v.Float(), 'f', -1, 64), start, source)
	case kind.IsInteger() || kind == row.KindBoolean:
		dst = rescale(strconv.AppendInt(dst, v.Int(), 10), start, source)
	default:
		dst = rescale(codec.AppendText(dst, typ, v), start, source)
	}
	if isLong(source) {
		sum := sha256.Sum256(dst[start:])
		return hex.AppendEncode(dst[:start], sum[:])
	}
	return dst
}

// spellMoment leaves out what the source has no digits for, provided that it is zero.
func spellMoment(dst []byte, moment time.Time, source *sqltype.Column) []byte {
	end := len(dst) + len(time.DateTime)
	if source.Family == sqltype.Date {
		end = len(dst) + len(time.DateOnly)
	} else if source.Precision > 0 {
		end += 1 + source.Precision
	}
	dst = moment.AppendFormat(dst, "2006-01-02 15:04:05.000000000")
	if end < len(dst) && len(bytes.Trim(dst[end:], " 0:.")) == 0 {
		return dst[:end]
	}
	return dst
}

// spellWallClock gives the first instant that is read as v. If there is none it gives nothing, which no instant is spelled as.
func spellWallClock(dst []byte, typ *row.Type, v row.Value, source *sqltype.Column, zone *time.Location) []byte {
	texts := sqltype.UTCTexts(typ, v, zone)
	if len(texts) == 0 {
		return dst
	}
	if instant, err := time.Parse(time.DateTime, texts[0]); err == nil && !typ.Kind.IsText() {
		return spellMoment(dst, instant, source)
	}
	return append(dst, texts[0]...)
}

// A float is spelled as a whole mantissa and a power of two, since as text MySQL rounds a FLOAT to 6 digits
// and a DOUBLE to 22 characters. The nudge keeps round numbers away from where logarithms might disagree.
const (
	mantissaBits  = 54
	maxExponent   = 1023
	exponentNudge = 0.3
)

func binaryFloatSQL(name string) string {
	exponent := fmt.Sprintf("CAST(LEAST(FLOOR(LOG2(ABS(%s)) + %g), %d) AS SIGNED)", name, exponentNudge, maxExponent)
	return fmt.Sprintf("IF(%[1]s = 0e0, CONCAT(%[1]s * 1e0), CONCAT(CAST(%[1]s / POW(2, %[2]s) * POW(2, %[3]d) AS SIGNED), 'p', %[2]s))",
		name, exponent, mantissaBits)
}

func spellBinaryFloat(dst []byte, f float64) []byte {
	if f == 0 {
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	}
	exponent := min(int(math.Floor(math.Log2(math.Abs(f))+exponentNudge)), maxExponent)
	dst = strconv.AppendInt(dst, int64(math.Ldexp(f, mantissaBits-exponent)), 10)
	return strconv.AppendInt(append(dst, 'p'), int64(exponent), 10)
}

// rescale adds or drops zeros, so that the number at dst[start:] has the scale of an exact source.
func rescale(dst []byte, start int, source *sqltype.Column) []byte {
	if source.Family != sqltype.Decimal && source.Family != sqltype.Integer {
		return dst
	}
	point := bytes.IndexByte(dst[start:], '.')
	if point < 0 {
		point, dst = len(dst)-start, append(dst, '.')
	}
	end := start + point + 1 + source.Scale
	for len(dst) < end {
		dst = append(dst, '0')
	}
	for len(dst) > end && dst[len(dst)-1] == '0' {
		dst = dst[:len(dst)-1]
	}
	return bytes.TrimSuffix(dst, []byte("."))
}
