package store

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// A flush is what one atomic write to Pebble holds.
type flush struct {
	spans   map[uint64][]span
	maps    map[uint64]*Map
	dropped []uint64
	// These are for a checkpoint. settled lists the maps whose undo records go.
	meta    []byte
	through map[uint64]uint64
	settled []uint64
}

func newFlush() flush {
	return flush{spans: map[uint64][]span{}, maps: map[uint64]*Map{}, through: map[uint64]uint64{}}
}

func (g *Group) addFlush(job *flush) {
	for id, m := range g.maps {
		if spans := m.arena.seal(); len(spans) > 0 {
			job.spans[id], job.maps[id] = spans, m
			m.stored = true
			m.bookmark.release(g.store) // it would not see this write
		}
	}
	g.unflushed = 0
	g.reported.Store(0)
}

// ownTableBytes is the size from which a map is written to a table of its own. Pebble can then
// leave it alone when other maps change.
const ownTableBytes = 1 << 20

const maxTableBytes = 32 << 20

func (s *Store) write(job flush) {
	out := tableSet{store: s, overlap: s.newOverlap()}
	if job.meta != nil {
		out.writeOwn(job)
	}
	ids := slices.AppendSeq(slices.Clone(job.dropped), maps.Keys(job.spans))
	slices.Sort(ids)
	for _, id := range ids {
		if spans, ok := job.spans[id]; ok {
			out.writeMap(job.maps[id], spans)
		} else {
			s.must(out.writerFor(storedKey(nil, id, nil)).DeleteRange(storedKey(nil, id, nil), storedKey(nil, id+1, nil)))
		}
	}
	out.ingest()
	for _, spans := range job.spans {
		for _, sp := range spans {
			sp.chunk.flushed.Store(int64(sp.end))
		}
	}
}

// writeOwn writes the store's own records of a checkpoint.
func (t *tableSet) writeOwn(job flush) {
	s, out := t.store, t.writer()
	s.must(out.Set(storedKey(nil, 0, nil), job.meta))
	for _, id := range slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(job.dropped), maps.Keys(job.through)))) {
		if seq, kept := job.through[id]; kept {
			s.must(out.Set(ownKey(throughPrefix, id), binary.BigEndian.AppendUint64(nil, seq)))
		} else {
			s.must(out.Delete(ownKey(throughPrefix, id)))
		}
	}
	for _, id := range slices.Sorted(slices.Values(slices.Concat(job.dropped, job.settled))) {
		s.must(out.DeleteRange(ownKey(undoPrefix, id), ownKey(undoPrefix, id+1)))
	}
}

// tableFile is a table being written. Pebble's own type for this buffers only one block, which costs many small writes.
type tableFile struct {
	file   vfs.File
	buffer *bufio.Writer
}

func (f *tableFile) Write(p []byte) error {
	_, err := f.buffer.Write(p)
	return err
}

func (f *tableFile) Finish() error {
	return errors.Join(f.buffer.Flush(), f.file.Sync(), f.file.Close())
}
func (f *tableFile) Abort() { _ = f.file.Close() } // the failure that led here trips the latch

// A tableSet is sorted tables that do not overlap.
type tableSet struct {
	store   *Store
	paths   []string
	current *sstable.Writer
	overlap overlap
}

func (t *tableSet) writer() *sstable.Writer {
	if s := t.store; t.current == nil {
		path := s.path(stagingDir, fmt.Sprintf("%d.sst", s.tables.Add(1)))
		file, err := s.fs.Create(path, vfs.WriteCategoryUnspecified)
		s.must(err)
		t.paths = append(t.paths, path)
		options := s.options.MakeWriterOptions(0, s.db.TableFormat())
		options.Compression = sstable.NoCompression // most of it is soon overwritten; compaction compresses the rest
		t.current = sstable.NewWriter(&tableFile{file, bufio.NewWriterSize(file, 256<<10)}, options)
	}
	return t.current
}

func (t *tableSet) ingest() {
	t.cut()
	if len(t.paths) > 0 {
		t.store.must(t.store.db.Ingest(context.Background(), t.paths))
		t.paths = nil
	}
}

func (t *tableSet) cut() {
	if t.current != nil {
		t.store.must(t.current.Close())
		t.current = nil
	}
}

func (t *tableSet) writeMap(m *Map, spans []span) {
	size := 0
	for _, sp := range spans {
		size += len(sp.data)
	}
	if size >= ownTableBytes {
		t.cut()
		defer t.cut()
	}
	changes := sortChanges(spans)
	var key []byte
	written := 0
	for i := range changes.refs {
		r := changes.at(i)
		// Where keys only rise, two flushes share at most the key at which one ends and the next begins.
		// With that in a table of its own, the rest overlaps nothing, and Pebble never rewrites it.
		written += len(r.value())
		if size >= ownTableBytes && (i == 1 || i == len(changes.refs)-1 || written > maxTableBytes || i%maxTableKeys == 0) {
			t.cut()
			written = 0
		}
		key = storedKey(key[:0], m.id, r.key())
		if r.has(flagDeleted) {
			t.store.must(t.writerFor(key).Delete(key))
		} else {
			t.store.must(t.writerFor(key).Set(key, r.value()))
		}
	}
	if key != nil {
		m.noteStored(key[idSize:])
	}
}

// sortedChanges is the latest dirty record of each key in some spans, in key order.
type sortedChanges struct {
	spans []span
	refs  []changeRef
}

type changeRef struct {
	prefix       uint64 // eight bytes of the key; it decides most comparisons
	span, offset uint32
}

func (c *sortedChanges) record(ref changeRef) record { return c.spans[ref.span].data[ref.offset:] }
func (c *sortedChanges) at(i int) record             { return c.record(c.refs[i]) }

func keyPrefix(key []byte) uint64 {
	var padded [8]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:])
}

func sortChanges(spans []span) *sortedChanges {
	c := &sortedChanges{spans: spans}
	for i, sp := range spans {
		for offset := 0; offset < len(sp.data); {
			r := record(sp.data[offset:])
			if r.has(flagDirty) && !r.has(flagSuperseded) {
				c.refs = append(c.refs, changeRef{keyPrefix(r.key()), uint32(i), uint32(offset)})
			}
			offset += r.size()
		}
	}
	c.sortFrom(c.refs, make([]changeRef, len(c.refs)), 0)
	c.refs = slices.CompactFunc(c.refs, func(a, b changeRef) bool {
		return a.prefix == b.prefix && bytes.Equal(c.record(a).key(), c.record(b).key())
	})
	return c
}

// search returns the position of the first key at or after key.
func (c *sortedChanges) search(key []byte) (int, bool) {
	return slices.BinarySearchFunc(c.refs, key, func(ref changeRef, key []byte) int {
		return bytes.Compare(c.record(ref).key(), key)
	})
}

// Loader fills a new map of a private group. Once the map has outgrown memory, keys that
// arrive in ascending order go straight into tables, with no index to keep and nothing to sort.
type Loader struct {
	m       *Map
	highest []byte
	run     int
	direct  bool
	out     tableSet
	written int
	key     []byte
}

// Loader returns a loader. Nothing else may use the map until Finish.
func (m *Map) Loader() *Loader { return &Loader{m: m.InOrder(), out: tableSet{store: m.store}} }

// minRun is how many keys in a row must ascend before the rest are trusted to.
const minRun = 10_000

// Insert adds a key, and reports false if the map has it already.
func (l *Loader) Insert(key, value []byte) bool {
	m, ascends := l.m, bytes.Compare(key, l.highest) > 0
	l.run++
	if ascends {
		l.highest = append(l.highest[:0], key...)
	} else {
		l.endDirect()
		l.run = 0
	}
	if !l.direct && !m.complete && l.run >= minRun {
		m.group.Flush()
		m.dropFilter()
		l.direct = true
	}
	if !l.direct {
		entry := m.Entry(key)
		if entry.Value() != nil {
			return false
		}
		entry.Put(value)
		return true
	}
	l.key = storedKey(l.key[:0], m.id, key)
	l.out.store.must(l.out.writer().Set(l.key, value))
	l.written += len(key) + len(value)
	if l.written >= maxTableBytes || l.run%maxTableKeys == 0 {
		l.out.cut()
		l.written = 0
	}
	return true
}

// Finish makes all that was inserted readable.
func (l *Loader) Finish() {
	l.endDirect()
	l.m.bookmark.release(l.out.store)
	l.m.bookmark = nil
}

func (l *Loader) endDirect() {
	if l.direct {
		l.out.ingest()
		l.m.noteStored(l.highest)
		l.direct = false
	}
}
