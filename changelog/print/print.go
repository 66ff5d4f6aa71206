// Package print is a sink that writes each change as a line of text.
package print

import (
	"context"
	"fmt"
	"io"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// flushBytes is how many bytes of lines are gathered for one write.
const flushBytes = 64 << 10

type sink struct {
	out    io.Writer
	mu     *sync.Mutex // shared by both streams, which often lead to one terminal
	prefix string
	tuple  bool

	line, lines []byte
}

// Factory returns the connector 'print'. The lines of its sinks never mix.
func Factory(stdout, stderr io.Writer) connector.Factory {
	mu := new(sync.Mutex)
	open := func(def connector.Definition) (connector.Table, error) {
		o := def.Options
		o.Ignore("sink.parallelism")
		s := &sink{out: stdout, mu: mu, tuple: o.Choice("format", "row", "row", "tuple") == "tuple"}
		if o.Bool("standard-error", false) {
			s.out = stderr
		}
		if identifier := o.String("print-identifier", ""); identifier != "" {
			s.prefix = identifier + "> "
		}
		return connector.Table{Sink: s}, nil
	}
	return connector.Factory{Declare: declare, Open: open}
}

func declare(connector.Definition) connector.Traits {
	return connector.Traits{Sink: true, SinkMode: changelog.Retract}
}

func (s *sink) Close() error { return nil }

func (s *sink) Write(_ context.Context, schema *row.Schema, changes []changelog.Change) (int, error) {
	written := 0
	s.lines = s.lines[:0]
	for i, change := range changes {
		s.line = append(s.line[:0], s.prefix...)
		if s.tuple {
			s.line = codec.AppendTuple(s.line, !change.Op.Retracts(), schema.Columns, change.Row)
		} else {
			s.line = codec.AppendPrintedRow(append(s.line, change.Op.String()...), schema.Columns, change.Row)
		}
		s.lines = appendLine(s.lines, s.line)
		if i == len(changes)-1 || len(s.lines) >= flushBytes && change.Op != changelog.UpdateBefore {
			if err := s.flush(); err != nil {
				return written, fmt.Errorf("cannot print: %w", err)
			}
			written = i + 1
		}
	}
	return written, nil
}

func (s *sink) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.out.Write(s.lines)
	s.lines = s.lines[:0]
	return err
}

// appendLine escapes control characters, so that a row's text cannot pose as another line or steer a terminal.
func appendLine(dst, line []byte) []byte {
	for _, r := range row.Bytes(line).Text() {
		switch {
		case r == '\t' || !unicode.IsControl(r):
			dst = utf8.AppendRune(dst, r)
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\r':
			dst = append(dst, `\r`...)
		default:
			dst = fmt.Appendf(dst, `\u%04x`, r)
		}
	}
	return append(dst, '\n')
}
