package mysql

import (
	"fmt"
	"math"
	"strconv"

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

// A statement has numbers and times in its text, so that the server compares them exactly. All else is an argument.
type statement struct {
	text     []byte
	args     []any
	argBytes int
	rows     int
}

func (s *statement) size() int { return len(s.text) + s.argBytes }

// fill makes a statement of the first rows: as many as fit, and at least one.
func (l *layout) fill(form *template, rows [][]row.Value) (statement, error) {
	s, room := statement{text: []byte(form.head)}, l.maxPacket-len(form.tail)-packetOverhead
	for _, values := range rows {
		before := s
		if err := l.addTuple(&s, form.columns, values); err != nil {
			return s, err
		}
		// Escaping can double the size.
		if before.rows > 0 && (s.size() > min(maxStatementBytes, room/2) || len(s.args) > maxPlaceholders) {
			s = before
			break
		}
		if s.size() > room {
			return s, unwritableError(fmt.Sprintf("it takes %d bytes, and the server's max_allowed_packet is %d", s.size(), l.maxPacket))
		}
	}
	s.text = append(s.text, form.tail...)
	return s, nil
}

func (l *layout) addTuple(s *statement, columns []int, values []row.Value) error {
	if s.rows++; s.rows > 1 {
		s.text = append(s.text, ',')
	}
	separator := byte('(')
	for _, c := range columns {
		column, v := &l.schema.Columns[c], values[c]
		if column.Type.Kind.IsFloating() && !v.IsNull() && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)) {
			return unwritableError(fmt.Sprintf("column %s is %v, which MySQL cannot hold", column.Name, v.Float()))
		}
		s.text, separator = append(s.text, separator), ','
		s.addValue(column.Type, v, l.single[c])
	}
	s.text = append(s.text, ')')
	return nil
}

func (s *statement) addValue(t row.Type, v row.Value, intoFloat bool) {
	switch kind := t.Kind; {
	case v.IsNull():
		s.text = append(s.text, "NULL"...)
	case kind == row.KindBoolean, kind.IsInteger():
		s.text = strconv.AppendInt(s.text, v.Int(), 10)
	case kind == row.KindDecimal:
		s.text = codec.AppendText(s.text, &t, v)
	case kind == row.KindFloat && !intoFloat:
		s.text = strconv.AppendFloat(s.text, v.Float(), 'e', -1, 32)
	case kind.IsFloating(): // a FLOAT column equals only the exact value, not its shortest spelling
		s.text = strconv.AppendFloat(s.text, v.Float(), 'e', -1, 64)
	case kind == row.KindDate, kind == row.KindTime, kind.IsTimestamp():
		t.Precision = min(t.Precision, maxFractionDigits)
		s.text = append(codec.AppendText(append(s.text, '\''), &t, v), '\'')
	case kind.IsBinary():
		s.addArgument(append([]byte{}, v.Bytes()...), len(v.Bytes())) // nil would be NULL
	case kind.IsText():
		s.addArgument(v.Text(), len(v.Text()))
	case kind.IsNested():
		text := codec.AppendJSON(nil, &t, v, codec.Style{})
		s.addArgument(string(text), len(text))
	default:
		text := codec.AppendText(nil, &t, v)
		s.addArgument(string(text), len(text))
	}
}

func (s *statement) addArgument(value any, size int) {
	s.text, s.args, s.argBytes = append(s.text, '?'), append(s.args, value), s.argBytes+size
}
