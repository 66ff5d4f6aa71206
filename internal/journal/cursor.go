package journal

import (
	"errors"
	"math"
	"sort"
)

// ErrTrimmed says that records which a cursor had yet to read are gone.
var ErrTrimmed = errors.New("the log no longer holds these changes")

// Cursor reads one channel's durable records in order.
type Cursor struct {
	// SkipTrimmed makes the cursor pass over trimmed records instead of failing.
	SkipTrimmed bool
	// Repeats is for a channel that has several records in a transaction without marking them with More.
	Repeats bool
	// Edit, if set, gives each payload as this cursor alone is to see it.
	Edit func(Place, []byte) []byte

	journal *Journal
	channel uint64
	seq     uint64 // every transaction through this one has been read whole
	place   Place
	overlay Patches // as it was when the segment was looked at, so that it fits the open file
	segment *segment
	in      scanner
	limit   int64 // how far the segment was last known to reach
}

// Read returns a cursor on the records of a channel after transaction seq.
func (j *Journal) Read(channel, seq uint64) *Cursor {
	return &Cursor{journal: j, channel: channel, seq: seq}
}

// Seq returns the transaction through which the channel has been read whole.
func (c *Cursor) Seq() uint64 { return c.seq }

// Place returns where the record is that Next last returned.
func (c *Cursor) Place() Place { return c.place }

// Close releases the cursor's file.
func (c *Cursor) Close() {
	if c.in.file != nil {
		c.journal.closeShared(c.segment)
	}
	c.segment, c.limit = nil, 0
	c.in = scanner{window: c.in.window[:0]}
}

// Next returns the next record, whose payload is valid until the next call, or false if there is none yet.
func (c *Cursor) Next() (Record, bool, error) {
	if err := c.journal.latch.Err(); err != nil {
		return Record{}, false, err
	}
	for {
		if c.in.offset >= c.limit {
			c.seq = max(c.seq, c.place.Seq)
			if more, err := c.advance(); !more {
				return Record{}, false, err
			}
		}
		r, size, err := c.in.head(c.limit)
		wanted := r.Channel == c.channel && r.Seq > c.seq
		var raw []byte
		if err == nil && wanted {
			raw, err = c.in.whole(size, c.limit)
		}
		if err != nil {
			return Record{}, false, c.journal.damage(c.segment, c.in.offset, err)
		}
		c.in.offset += size
		if wanted {
			c.place = c.place.next(r)
			r.Payload = c.overlay.Apply(c.place, raw[headerSize:])
			if c.Edit != nil {
				r.Payload = c.Edit(c.place, r.Payload)
			}
			if !r.More && !c.Repeats {
				c.seq = r.Seq
			}
			return r, true, nil
		}
	}
}

// advance moves to where the channel's next record may be. A limit is always the end of a commit.
func (c *Cursor) advance() (bool, error) {
	j := c.journal
	j.index.RLock()
	defer j.index.RUnlock()
	if j.floors[c.channel] > c.seq && !c.SkipTrimmed {
		return false, ErrTrimmed
	}
	c.overlay = j.overlay
	from := max(sort.Search(len(j.segments), func(i int) bool { return j.segments[i].first > c.seq })-1, 0)
	for _, s := range j.segments[from:] {
		extent := s.Channels[c.channel]
		if extent == nil || extent.LastSeq <= c.seq {
			continue
		}
		if s != c.segment {
			c.Close()
			file, err := j.openShared(s)
			if err != nil {
				return false, err
			}
			c.segment, c.in.file, c.in.first = s, file, s.first
		}
		c.in.offset, c.limit = max(c.in.offset, s.offsetAfter(max(c.seq, extent.FirstSeq-1))), s.Size
		return c.in.offset < c.limit, nil
	}
	c.seq = max(c.seq, j.synced.Load())
	if c.segment == j.segments[len(j.segments)-1] {
		c.in.offset, c.limit = c.segment.Size, c.segment.Size
	} else {
		c.Close() // an open file would keep a trimmed segment's space
	}
	return false, nil
}

// Floor returns the last transaction of a channel that was trimmed, or 0.
func (j *Journal) Floor(channel uint64) uint64 {
	j.index.RLock()
	defer j.index.RUnlock()
	return j.floors[channel]
}

// Extent sums up what the log holds of a channel.
func (j *Journal) Extent(channel uint64) (total Extent) {
	j.index.RLock()
	defer j.index.RUnlock()
	for _, s := range j.segments {
		e := s.Channels[channel]
		switch {
		case e == nil:
		case total.Bytes == 0:
			total = *e
		default:
			total = Extent{total.FirstSeq, e.LastSeq, min(total.Oldest, e.Oldest), max(total.Newest, e.Newest), total.Bytes + e.Bytes}
		}
	}
	return total
}

// FirstSince returns a transaction that none of a channel's records from a time on comes before. If there is no
// such record, that is the highest number.
func (j *Journal) FirstSince(channel uint64, time int64) uint64 {
	j.index.RLock()
	defer j.index.RUnlock()
	for _, s := range j.segments {
		if e := s.Channels[channel]; e != nil && e.Newest >= time {
			return e.FirstSeq
		}
	}
	return math.MaxUint64
}

// Bytes returns the size of the log.
func (j *Journal) Bytes() (total int64) {
	j.index.RLock()
	defer j.index.RUnlock()
	for _, s := range j.segments {
		total += s.Size
	}
	return total
}

// Watch returns a channel that is closed when the given one next has durable records, at Wake, or when the latch trips.
// Take it before reading, because Cursor.Next is what reports a failure.
func (j *Journal) Watch(channel uint64) <-chan struct{} {
	j.index.Lock()
	defer j.index.Unlock()
	if j.watchers[channel] == nil {
		j.watchers[channel] = make(chan struct{})
	}
	return j.watchers[channel]
}

// Wake closes the channel that Watch returned.
func (j *Journal) Wake(channel uint64) {
	j.index.Lock()
	defer j.index.Unlock()
	j.wake(channel)
}

func (j *Journal) wake(channel uint64) {
	if watcher := j.watchers[channel]; watcher != nil {
		close(watcher)
		delete(j.watchers, channel)
	}
}
