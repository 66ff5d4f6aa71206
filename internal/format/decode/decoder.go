// Package decode turns text into the rows of a schema. It has what all text formats share: the settings, the conversion
// of bytes to text, the matching of names to columns, the reading of values from cells and from JSON, and the limits.
//
// A format supplies a Parser, which finds the events in a Reader's text. A Decoder runs it over a post's body, a file,
// a socket or a Kafka record.
package decode

import (
	"math"
	"slices"
	"sync"

	"github.com/joinery/joinery/row"
)

const (
	// maxValues bounds what one call of Decode makes: events times columns, plus the parts of nested values.
	maxValues = 8 << 20
	// maxDepth bounds the nesting of JSON.
	maxDepth = 128
	// maxRejected and maxIgnored bound the lists of a Report, and maxNameBytes each name in them.
	maxRejected, maxIgnored, maxNameBytes = 1000, 100, 200
	// maxKeptScratch is the most items that a scratch slice may hold and still be kept for the next call.
	maxKeptScratch = 64 << 10
	// minRoom and maxRoom bound what is used of a Settings.Room.
	minRoom, maxRoom = 16 << 10, 1 << 20
)

// Report lists what was left out of a body.
type Report struct {
	// Rejected lists the first 1,000 of the RejectedCount events that Settings.SkipBad left out.
	Rejected      []Rejection
	RejectedCount int
	// Ignored names the first 100 distinct fields that match no column.
	Ignored []string
}

// Rejection is a bad event.
type Rejection struct {
	// Line is where the event starts or, in a posted array, its position; both count from 1.
	Line int
	// Field is the path of the bad value, if the fault is in one. As in SQL, items[2].sku is in the second item.
	Field  string
	Detail string
}

// Decoder reads the events of one schema. It is safe for concurrent use.
type Decoder struct {
	columns   []row.Column
	all, keys *record
	slots     int
	isNested  bool // some column is
	readers   sync.Pool
}

// NewDecoder prepares to read rows of schema, which must not change afterwards.
func NewDecoder(schema *row.Schema) *Decoder {
	d := &Decoder{columns: schema.Columns}
	d.all = d.compileRecord(schema.Columns, "")
	d.all.required = slices.Compact(slices.Sorted(slices.Values(append(d.all.required, schema.Key...))))
	d.isNested = slices.ContainsFunc(schema.Columns, func(c row.Column) bool { return c.Type.Kind.IsNested() })
	d.keys = d.all.only(schema.Key)
	d.readers.New = func() any { return &Reader{slots: make([]slot, d.slots)} }
	return d
}

// Decode appends the events in body to a batch, with weight 1. Their values alias body, which it does not change.
// On an error, which is a *problem.Error, the batch is left as it was.
func (d *Decoder) Decode(body []byte, s Settings, into *row.Batch) (Report, error) {
	if into.Len() == 0 {
		into.Reset(len(d.columns))
	}
	r := d.start(InBody, s, into)
	defer d.finish(r)
	text, err := r.Settings.BodyText(body)
	if err == nil && d.isNested && s.Room != nil && len(text) >= minRoom {
		own := r.arena
		defer func() { r.arena = own }()
		*s.Room = slices.Grow((*s.Room)[:0], min(len(text), maxRoom))
		r.arena = row.ArenaIn(*s.Room)
	}
	if err == nil {
		err = r.readWhole(text)
	}
	if err != nil {
		return Report{}, err
	}
	return r.report, nil
}

// Messages returns a function that appends the events of one message, such as a Kafka record, to a batch of the
// schema's width. A message is UTF-8 and stands alone: CSV goes by position, and one bad event refuses all of it,
// leaving the batch as it was. The values alias the message. The function is not safe for concurrent use.
func (d *Decoder) Messages(s Settings) func(message []byte, into *row.Batch) error {
	s.SkipBad = false
	r := d.start(InMessage, s, nil)
	return func(message []byte, into *row.Batch) error {
		r.batch = into
		return r.readWhole(message)
	}
}

// readWhole reads an input that is all in memory. After an error the batch is as it was.
func (r *Reader) readWhole(text []byte) error {
	r.Data, r.Final = text, true
	r.lines, r.counted = 0, 0
	r.budget, r.reserved = maxValues, 0
	before := r.batch.Len()
	_, err := r.parser.Parse(0)
	if err != nil {
		r.batch.Truncate(before)
	}
	return err
}

func (d *Decoder) start(mode Mode, s Settings, into *row.Batch) *Reader {
	r := d.readers.Get().(*Reader)
	r.Mode, r.Settings = mode, s
	r.Columns, r.record = d.columns, d.all
	if s.KeysOnly {
		r.record = d.keys
	}
	r.batch, r.maxRows = into, math.MaxInt
	r.parser = s.NewParser(r)
	return r
}

// finish keeps a Reader's memory for the next call, but nothing that points into its input.
func (d *Decoder) finish(r *Reader) {
	if max(cap(r.stack), cap(r.scratch)) > maxKeptScratch {
		return
	}
	clear(r.slots)
	clear(r.stack[:cap(r.stack)])
	*r = Reader{slots: r.slots, stack: r.stack[:0], scratch: r.scratch, arena: r.arena}
	d.readers.Put(r)
}
