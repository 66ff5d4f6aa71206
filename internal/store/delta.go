package store

import "encoding/binary"

// A delta is a map's id above two bits of operation, and then a key and a value, each after its length.
const (
	deltaPut byte = iota
	deltaAppend
	deltaDelete

	deltaBlobSize = 1 << 20
	// keptDeltaBytes bounds the buffer that a group keeps between transactions.
	keptDeltaBytes = 2 * deltaBlobSize
)

// Begin starts a transaction, whose deltas go to log in blobs. Log may unwind, and the caller then calls RollBack.
// A private group must have been flushed, and is to be given to Regroup or else discarded.
func (l *Live) Begin(g *Group, log func(blob []byte)) {
	if g.live == nil {
		g.live = l
	}
	g.log, g.wrote = log, 0
	g.transactions++
}

func (g *Group) logDelta(op byte, m *Map, key, value []byte) {
	m.writtenIn = g.transactions
	blob := binary.AppendUvarint(g.deltas, m.id<<2|uint64(op))
	blob = append(binary.AppendUvarint(blob, uint64(len(key))), key...)
	g.deltas = append(binary.AppendUvarint(blob, uint64(len(value))), value...)
	if len(g.deltas) >= deltaBlobSize {
		g.FlushDeltas()
	}
}

// FlushDeltas logs the deltas that are still buffered. It must end every transaction.
func (g *Group) FlushDeltas() {
	blob := g.deltas
	if len(blob) == 0 {
		return
	}
	g.deltas = blob[:0]
	if cap(blob) > keptDeltaBytes {
		g.deltas = nil
	}
	g.wrote += int64(len(blob))
	g.log(blob)
}

// Replay applies a blob that transaction seq has logged. It is for recovery, while every map is in Root.
func (l *Live) Replay(seq uint64, blob []byte) {
	l.Root.wrote += int64(len(blob))
	replay(seq, blob, func(id uint64) *Map {
		l.store.Reserve(id)
		return l.Map(id)
	})
}

// replay applies a blob's deltas to the maps that find returns, unless Pebble has them already.
func replay(seq uint64, blob []byte, find func(id uint64) *Map) {
	field := func() []byte {
		length, n := binary.Uvarint(blob)
		content := blob[n : n+int(length)]
		blob = blob[n+int(length):]
		return content
	}
	for len(blob) > 0 {
		head, n := binary.Uvarint(blob)
		blob = blob[n:]
		m, key, value := find(head>>2), field(), field()
		if m == nil || seq <= m.through {
			continue
		}
		switch byte(head & 3) {
		case deltaPut:
			m.Put(key, value)
		case deltaAppend:
			entry := m.Entry(key)
			entry.Append(value)
		default:
			m.Delete(key)
		}
	}
}
