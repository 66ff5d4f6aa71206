package api

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/joinery/joinery/api/internal/spec"
	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// shape is all that decides the bytes of a stream's messages. Subscribers with equal shapes share a feed.
type shape struct {
	log    enrich.Changelog
	upsert bool
	print  bool
	style  codec.Style
	terms  string // the filter
}

// encoder writes changes as server-sent events. It is for one goroutine at a time.
type encoder struct {
	shape
	writer  *codec.RowWriter
	filter  enrich.Filter
	columns []row.Column

	kept []changelog.Change
	text []byte
}

// newEncoder checks a subscription's parameters against what it reads. The caller sets its log.
func (s *server) newEncoder(info enrich.Info, params *spec.StreamViewChangesParams) (*encoder, error) {
	if err := checkMode(info, params); err != nil {
		return nil, err
	}
	filter, err := parseFilter(info.Schema, params.Filter)
	if err != nil {
		return nil, err
	}
	style := styleOf(params.Numbers)
	return &encoder{
		shape: shape{
			upsert: params.Mode == spec.ModeUpsert,
			print:  params.Format == spec.FormatPrint,
			style:  style,
			terms:  fmt.Sprintf("%q", slices.Sorted(slices.Values(params.Filter))),
		},
		writer:  s.writer(info.Schema, style),
		filter:  filter,
		columns: info.Schema.Columns,
	}, nil
}

func checkMode(info enrich.Info, params *spec.StreamViewChangesParams) error {
	cause := cmp.Or(info.UpdatedBy, "its source")
	switch {
	case params.Mode == spec.ModeUpsert && !info.Schema.Keyed():
		return badValue("mode", "mode=upsert needs a key, and %s has none; use mode=retract", info.Name)
	case params.Mode == spec.ModeAppend && !info.AppendOnly:
		return badValue("mode", "mode=append cannot carry %s, whose rows can change because of %s; use mode=retract", info.Name, cause)
	case params.Tail != nil && !info.AppendOnly:
		return badValue("tail", "tail needs an append-only view, but the rows of %s can change because of %s; leave it out", info.Name, cause)
	}
	return nil
}

// fork returns an encoder of the same shape for another goroutine.
func (e *encoder) fork() *encoder {
	return &encoder{shape: e.shape, writer: e.writer, filter: e.filter, columns: e.columns}
}

// narrow applies the filter and the mode. Its result is valid until the next call.
func (e *encoder) narrow(changes []changelog.Change) []changelog.Change {
	if e.filter == nil && !e.upsert {
		return changes
	}
	e.kept = e.appendNarrowed(e.kept[:0], changes)
	return e.kept
}

// appendNarrowed is narrow into kept, which may be the start of changes.
func (e *encoder) appendNarrowed(kept, changes []changelog.Change) []changelog.Change {
	for i := 0; i < len(changes); i++ {
		change := changes[i]
		inside := e.filter.Keeps(change.Row)
		if change.Op != changelog.UpdateBefore {
			if inside {
				kept = append(kept, change)
			}
			continue
		}
		i++
		after := changes[i]
		switch staysInside := e.filter.Keeps(after.Row); {
		case inside && staysInside && e.upsert:
			kept = append(kept, after)
		case inside && staysInside:
			kept = append(kept, change, after)
		case inside:
			kept = append(kept, changelog.Change{Op: changelog.Delete, Row: change.Row})
		case staysInside:
			kept = append(kept, changelog.Change{Op: changelog.Insert, Row: after.Row})
		}
	}
	return kept
}

// append writes a part that has been narrowed. Only the last part of a transaction gets an id.
func (e *encoder) append(dst []byte, part changelog.Part, reset bool) []byte {
	if e.print {
		return e.appendPrinted(dst, part, reset)
	}
	return append(appendChanges(e.appendStart(dst, part.Seq, reset, part.More), e.writer, part.Changes), "}\n\n"...)
}

// takesEncoded reports whether appendEncoded will do, which neither narrows nor prints.
func (e *encoder) takesEncoded() bool { return e.filter == nil && !e.upsert && !e.print }

// appendEncoded is append for a part as the log holds it, whose changes it counts.
func (e *encoder) appendEncoded(dst []byte, part change.Part) (_ []byte, count int) {
	dst = slices.Grow(dst, 2*len(part.Changes)) // about what it takes; append's steps would copy a large part many times
	dst, count = appendEncodedChanges(e.appendStart(dst, part.Seq, false, part.More), e.writer, part.Changes)
	return append(dst, "}\n\n"...), count
}

func (e *encoder) appendStart(dst []byte, seq uint64, reset, more bool) []byte {
	if !more {
		dst = e.appendID(dst, seq)
	}
	dst = appendSeq(append(dst, "data: "...), seq)
	if reset {
		dst = append(dst, `,"reset":true`...)
	}
	if more {
		dst = append(dst, `,"more":true`...)
	}
	return dst
}

func (e *encoder) appendID(dst []byte, seq uint64) []byte {
	return append(append(append(dst, "id: "...), e.log.Cursor(seq)...), '\n')
}

// appendCursor writes a message with no data, which moves a client's cursor and fires no event.
func (e *encoder) appendCursor(dst []byte, seq uint64) []byte {
	return append(e.appendID(dst, seq), '\n')
}

func (e *encoder) appendPrinted(dst []byte, part changelog.Part, reset bool) []byte {
	if reset {
		dst = append(dst, ": reset\n\n"...)
	}
	if len(part.Changes) == 0 && !part.More {
		return e.appendCursor(dst, part.Seq)
	}
	for i, change := range part.Changes {
		if i == len(part.Changes)-1 && !part.More {
			dst = e.appendID(dst, part.Seq)
		}
		e.text = codec.AppendTuple(e.text[:0], !change.Op.Retracts(), e.columns, change.Row)
		dst = append(appendData(dst, e.text), "\n\n"...)
	}
	return dst
}

// appendData starts a new data field at each line break, so that a row's text cannot pose as another field.
func appendData(dst, text []byte) []byte {
	dst = append(dst, "data: "...)
	for i, c := range text {
		switch {
		case c == '\n' && i > 0 && text[i-1] == '\r':
		case c == '\n' || c == '\r':
			dst = append(dst, "\ndata: "...)
		default:
			dst = append(dst, c)
		}
	}
	return dst
}
