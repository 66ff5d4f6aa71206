package sink

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

const (
	maxStatementBytes = 1 << 20
	maxPlaceholders   = 65_535
	maxFractionDigits = 6
	// packetOverhead is room for the protocol's own bytes.
	packetOverhead = 1 << 10
)

// A template is a statement around a list of tuples, each with the given columns of a row.
type template struct {
	head, tail string
	// again, if set, comes between the list and a second copy of it.
	again   string
	columns []int
}

// A statement has numbers and times in its text, so that the server compares them exactly. All else is an argument.
type statement struct {
	text     []byte
	args     []any
	argBytes int
	rows     int
}

func (s *statement) size() int { return len(s.text) + s.argBytes }

// run returns how many rows the statement found.
func (s *statement) run(ctx context.Context, conn *sql.Conn) (int64, error) {
	result, err := conn.ExecContext(ctx, string(s.text), s.args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// execute runs a template for all the rows, in as few statements as the limits allow.
func (l *layout) execute(ctx context.Context, conn *sql.Conn, form *template, rows ...[]row.Value) error {
	for len(rows) > 0 {
		var next statement
		if err := l.fill(&next, form, rows[:min(len(rows), l.maxRows)]); err != nil {
			return err
		}
		if _, err := next.run(ctx, conn); err != nil {
			return err
		}
		rows = rows[next.rows:]
	}
	return nil
}

// fill adds a template to a statement, with the first rows: as many as fit, and at least one.
func (l *layout) fill(s *statement, form *template, rows [][]row.Value) error {
	s.text = append(s.text, form.head...)
	start := *s
	room := l.maxPacket - len(form.again) - len(form.tail) - packetOverhead
	copies := 1
	if form.again != "" {
		copies = 2
	}
	for _, values := range rows {
		before := *s
		if err := l.addTuple(s, form.columns, values); err != nil {
			return err
		}
		// Escaping can double the size.
		if before.rows > 0 && (copies*s.size() > min(maxStatementBytes, room/2) || copies*len(s.args) > maxPlaceholders) {
			*s = before
			break
		}
		if s.size() > room {
			return unwritableError(fmt.Sprintf("it takes %d bytes, and the server's max_allowed_packet is %d", s.size(), l.maxPacket))
		}
	}
	if form.again != "" {
		tuples := s.text[len(start.text):]
		s.text, s.args = append(append(s.text, form.again...), tuples...), append(s.args, s.args[len(start.args):]...)
	}
	s.text = append(s.text, form.tail...)
	return nil
}

func (l *layout) addTuple(s *statement, columns []int, values []row.Value) error {
	if s.rows > 0 {
		s.text = append(s.text, ',')
	}
	s.rows++
	s.text = append(s.text, '(')
	for i, c := range columns {
		if i > 0 {
			s.text = append(s.text, ',')
		}
		if err := l.addValue(s, c, values[c]); err != nil {
			return err
		}
	}
	s.text = append(s.text, ')')
	return nil
}

func (l *layout) addValue(s *statement, c int, v row.Value) error {
	t, stored := l.schema.Columns[c].Type, l.stored[c]
	switch kind := t.Kind; {
	case v.IsNull() && stored.kind == "timestamp" && !stored.nullable: // MariaDB would store the present time
		return unwritableError(fmt.Sprintf("column %s cannot be null", stored.name))
	case v.IsNull():
		s.text = append(s.text, "NULL"...)
	case l.isZoned(c):
		utc, _, err := l.inUTC(c, v)
		s.addArgument(utc, len(utc))
		return err
	case kind == row.KindBoolean, kind.IsInteger(), kind == row.KindDecimal:
		s.addNumber(&t, v, stored.isText() || stored.isBinary())
	case kind.IsFloating() && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)):
		return unwritableError(fmt.Sprintf("column %s is %v, which MySQL cannot hold", stored.name, v.Float()))
	case kind == row.KindFloat && stored.kind != "float":
		s.text = strconv.AppendFloat(s.text, v.Float(), 'e', -1, 32)
	case kind.IsFloating(): // a FLOAT column equals only the exact value, not its shortest spelling
		s.text = strconv.AppendFloat(s.text, v.Float(), 'e', -1, 64)
	case kind == row.KindDate, kind == row.KindTime, kind.IsTimestamp():
		t.Precision = min(t.Precision, maxFractionDigits)
		s.text = append(codec.AppendText(append(s.text, '\''), &t, v), '\'')
	case kind.IsBinary():
		s.addArgument(append([]byte{}, v.Bytes()...), len(v.Bytes())) // nil would be NULL
	case kind == row.KindChar && stored.kind == "char": // the column drops the padding, so a key is found without it
		s.addArgument(strings.TrimRight(v.Text(), " "), len(v.Text()))
	case kind.IsText():
		s.addArgument(v.Text(), len(v.Text()))
	case kind.IsNested():
		text := codec.AppendJSON(nil, &t, v, codec.Style{})
		s.addArgument(string(text), len(text))
	default:
		text := codec.AppendText(nil, &t, v)
		s.addArgument(string(text), len(text))
	}
	return nil
}

// addNumber quotes a number for a column of text, in which a bare 1 would equal '01' and '1x' too.
func (s *statement) addNumber(t *row.Type, v row.Value, quoted bool) {
	if quoted {
		s.text = append(s.text, '\'')
	}
	if t.Kind == row.KindDecimal {
		s.text = codec.AppendText(s.text, t, v)
	} else {
		s.text = strconv.AppendInt(s.text, v.Int(), 10)
	}
	if quoted {
		s.text = append(s.text, '\'')
	}
}

func (s *statement) addArgument(value any, size int) {
	s.text = append(s.text, '?')
	s.args = append(s.args, value)
	s.argBytes += size
}

// A MySQL TIMESTAMP is an instant. A value that has no zone is written to it as the wall clock of the sink's zone, as it
// would be read. The sink converts to UTC itself, since many servers have no time zone tables.

// isInstant reports whether a column's values are wall-clock times that the table stores as instants.
func (l *layout) isInstant(c int) bool {
	return l.schema.Columns[c].Type.Kind != row.KindTimestampLTZ && l.stored[c].kind == "timestamp"
}

// isZoned reports whether they need converting to UTC.
func (l *layout) isZoned(c int) bool { return l.zone != nil && l.isInstant(c) }

// ownOffset finds an offset or a Z after a time of day.
var ownOffset = regexp.MustCompile(`:[\d.]+ ?[-+ZzUG]`)

// inUTC returns the server's text for a value of a zoned column, and whether the zone's clocks skip that time.
func (l *layout) inUTC(c int, v row.Value) (utc string, skipped bool, err error) {
	const layout = time.DateTime + ".999999"
	text := string(codec.AppendText(nil, &l.schema.Columns[c].Type, v))
	wall, ok := parseClock(text)
	switch {
	case !ok && strings.HasPrefix(text, "0") && strings.Trim(text, "0-:. ") == "":
		return text, false, nil // the zero date is in no zone
	case !ok:
		return "", false, unwritableError(fmt.Sprintf("column %s is '%.100s', which cannot be read as a time in %s; "+
			"write it like 2024-01-31 08:30:00", l.stored[c].name, text, l.zone))
	case ownOffset.MatchString(text):
		return wall.Format(layout), false, nil
	}
	at, _, skipped := codec.InZone(wall, l.zone)
	return at.Format(layout), skipped, nil
}

// parseClock reads what a CAST does, and MySQL's forms of only digits.
func parseClock(text string) (time.Time, bool) {
	if v, err := codec.ParseTimestamp(text, maxFractionDigits); err == nil {
		return v.Time(), true
	}
	for _, layout := range [...]string{"20060102150405", "20060102"} {
		if wall, err := time.Parse(layout, text); err == nil {
			return wall, true
		}
	}
	return time.Time{}, false
}

// exec runs statements until one fails.
func exec(ctx context.Context, conn *sql.Conn, statements ...string) error {
	for _, statement := range statements {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// transact commits what work does, or none of it.
func transact(ctx context.Context, conn *sql.Conn, work func() error) error {
	if err := exec(ctx, conn, "START TRANSACTION"); err != nil {
		return err
	}
	if err := work(); err != nil {
		return abandon(ctx, conn, err, "ROLLBACK")
	}
	return exec(ctx, conn, "COMMIT")
}

// abandon rolls back a transaction in which a row was refused, so that the session can go on with other rows.
// After any other failure the session is closed.
func abandon(ctx context.Context, conn *sql.Conn, cause error, rollback ...string) error {
	if !blamesRow(cause) {
		return cause
	}
	if err := exec(ctx, conn, rollback...); err != nil {
		return err
	}
	return cause
}

// isolate commits the changes, and returns how many. If a row is refused, it halves them until all before that row are in.
func isolate(changes []changelog.Change, commit func([]changelog.Change) error) (int, error) {
	if len(changes) == 0 {
		return 0, nil
	}
	err := commit(changes)
	if err == nil {
		return len(changes), nil
	}
	half := len(changes) / 2
	if half > 0 && changes[half-1].Op == changelog.UpdateBefore {
		half++
	}
	if !blamesRow(err) || half == 0 || half == len(changes) {
		return 0, err
	}
	if written, err := isolate(changes[:half], commit); err != nil {
		return written, err
	}
	written, err := isolate(changes[half:], commit)
	return half + written, err
}

func rowsOf(changes []changelog.Change) [][]row.Value {
	rows := make([][]row.Value, len(changes))
	for i, c := range changes {
		rows[i] = c.Row
	}
	return rows
}
