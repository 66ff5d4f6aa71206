package store

import "bytes"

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
func (m *Map) Loader() *Loader { return &Loader{m: m.InOrder(), out: tableSet{store: m.group.store}} }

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
	if l.written >= maxTableBytes {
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
