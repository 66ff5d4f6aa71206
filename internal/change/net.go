package change

import (
	"bytes"
	"encoding/binary"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/keyset"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// Netter reduces weighted rows to their overall effect: weights of equal rows
// are summed, and a retraction and an insertion under one key become an update.
// Past maxHeld it spills sorted runs, which Finish merges.
type Netter struct {
	scratch *Scratch
	key     []int // nil where the whole row is the key

	keys    keyset.Set
	latest  []int32 // by key, its latest entry
	entries []entry
	rows    []byte
	buffer  []byte
	group   []version

	spill *store.Group
	runs  *store.Map
	run   uint32
}

type entry struct {
	start, end uint32
	previous   int32 // of the same key, or -1
	weight     int64
}

// A version is one of the rows that a key had during the transaction.
type version struct {
	encoded []byte
	weight  int64
}

const (
	maxHeld   = 8 << 20
	entryCost = 48
)

// NewNetter returns a netter, which can be used for one transaction after another.
func (s *Scratch) NewNetter() *Netter { return &Netter{scratch: s} }

// Begin sets the key of the rows to come.
func (n *Netter) Begin(key []int) { n.key = key }

// AddBatch adds every row of a batch.
func (n *Netter) AddBatch(b *row.Batch) {
	for i, weight := range b.Weights {
		n.Add(b.Row(i), weight)
	}
}

// AddSet adds every change in a set.
func (n *Netter) AddSet(set *Set, width int) {
	values := make([]row.Value, width)
	set.Each(func(op changelog.Op, encoded []byte) {
		row.DecodeRow(values, encoded)
		n.Add(values, Weight(op))
	})
}

// TakeBack moves the changes in a set into the netter.
func (n *Netter) TakeBack(set *Set, width int) {
	time := set.time
	n.AddSet(set, width)
	set.Reset()
	set.At(time)
}

// Add adds a weighted row.
func (n *Netter) Add(values []row.Value, weight int64) {
	start := len(n.rows)
	if n.key == nil {
		n.buffer = row.AppendRow(n.buffer[:0], values)
	} else {
		n.buffer = row.AppendKey(n.buffer[:0], values, n.key)
		n.rows = row.AppendRow(n.rows, values)
	}
	k, isNew := n.keys.Add(n.buffer)
	if isNew {
		n.latest = append(n.latest, -1)
	}
	// Only versions that still count stay in the chain, so it is as short as the key is unique.
	for link := &n.latest[k]; *link >= 0; link = &n.entries[*link].previous {
		if e := &n.entries[*link]; bytes.Equal(n.rows[e.start:e.end], n.rows[start:]) {
			e.weight += weight
			if e.weight == 0 {
				*link = e.previous
			}
			n.rows = n.rows[:start]
			return
		}
	}
	n.entries = append(n.entries, entry{uint32(start), uint32(len(n.rows)), n.latest[k], weight})
	n.latest[k] = int32(len(n.entries) - 1)
	if len(n.rows)+n.keys.Size()+entryCost*len(n.entries) > maxHeld {
		n.spillRun()
	}
}

// held visits each key in memory with its versions.
func (n *Netter) held(visit func(key []byte, versions []version)) {
	for k, i := range n.latest {
		n.group = n.group[:0]
		for ; i >= 0; i = n.entries[i].previous {
			e := &n.entries[i]
			n.group = append(n.group, version{n.rows[e.start:e.end], e.weight})
		}
		visit(n.keys.Key(k), n.group)
	}
}

func (n *Netter) clear() {
	n.keys.Reset()
	n.latest, n.entries, n.rows = n.latest[:0], n.entries[:0], n.rows[:0]
}

// spillRun writes each key under its own bytes and the run's number, so that no write needs a read.
func (n *Netter) spillRun() {
	n.scratch.grow(len(n.rows) + n.keys.Size())
	if n.spill == nil {
		n.spill = n.scratch.Store.NewGroup()
		n.runs = n.spill.NewMap()
	}
	var stored, value []byte
	n.held(func(key []byte, versions []version) {
		value = value[:0]
		for _, v := range versions {
			value = append(binary.AppendUvarint(binary.AppendVarint(value, v.weight), uint64(len(v.encoded))), v.encoded...)
		}
		// No value starts with the byte 0x7f, so the runs of one key sort together even if it is a prefix of another.
		stored = binary.BigEndian.AppendUint32(append(append(stored[:0], key...), 0x7f), n.run)
		n.runs.Put(stored, value)
	})
	n.run++
	n.clear()
}

const runSuffix, pollKeys = 5, 4096

// merged visits each spilled key with its versions summed over all runs.
func (n *Netter) merged(visit func(key []byte, versions []version)) {
	view := n.runs.View()
	defer view.Close()
	var key, rows []byte
	scanned := 0
	n.group = n.group[:0]
	view.Scan(nil, func(stored, value []byte) bool {
		scanned++
		if scanned%pollKeys == 0 {
			n.scratch.grow(0) // rows that cancel give no output, where the work could be abandoned
		}
		stored = stored[:len(stored)-runSuffix]
		if !bytes.Equal(stored, key) {
			visit(key, n.group)
			key = append(key[:0], stored...)
			rows, n.group = rows[:0], n.group[:0]
		}
		for len(value) > 0 {
			weight, a := binary.Varint(value)
			size, b := binary.Uvarint(value[a:])
			rows = append(rows, value[a+b:][:size]...)
			n.mergeVersion(version{rows[len(rows)-int(size):], weight})
			value = value[a+b+int(size):]
		}
		return true
	})
	visit(key, n.group)
}

func (n *Netter) mergeVersion(v version) {
	for i := range n.group {
		if bytes.Equal(n.group[i].encoded, v.encoded) {
			n.group[i].weight += v.weight
			return
		}
	}
	n.group = append(n.group, v)
}

// Finish appends the net changes to out, and empties the netter.
func (n *Netter) Finish(out *Set) {
	each := n.held
	if n.spill != nil {
		n.spillRun()
		each = n.merged
	}
	if n.key != nil {
		each(func(_ []byte, versions []version) { emitKey(out, versions) })
	} else {
		// Retractions go first, for readers that upsert by a key which the planner could not prove.
		for _, op := range [...]changelog.Op{changelog.Delete, changelog.Insert} {
			each(func(encoded []byte, versions []version) {
				for _, v := range versions {
					for range v.weight * Weight(op) {
						out.AddEncoded(op, encoded)
					}
				}
			})
		}
	}
	n.Discard()
}

// Discard empties the netter.
func (n *Netter) Discard() {
	if n.spill != nil {
		n.spill.Discard()
		*n = Netter{scratch: n.scratch}
	}
	n.clear()
}

func emitKey(out *Set, versions []version) {
	var before, after *version
	rows := int64(0)
	for i := range versions {
		switch v := &versions[i]; {
		case v.weight < 0:
			before, rows = v, rows-v.weight
		case v.weight > 0:
			after, rows = v, rows+v.weight
		}
	}
	if rows == 2 && before != nil && after != nil {
		out.AddEncoded(changelog.UpdateBefore, before.encoded)
		out.AddEncoded(changelog.UpdateAfter, after.encoded)
		return
	}
	for _, op := range [...]changelog.Op{changelog.Delete, changelog.Insert} {
		for _, v := range versions {
			for range v.weight * Weight(op) {
				out.AddEncoded(op, v.encoded)
			}
		}
	}
}

// Pairer is a Netter for input in which each key comes once: as a retraction, an insertion, or the one
// and then the other. That needs no table of keys.
type Pairer struct {
	out *Set
	key []int

	holding bool // a retraction, which the next row may complete
	held    []byte
	heldKey []byte
	scratch []byte
}

// Begin sets where the changes go, and the key of the rows to come.
func (p *Pairer) Begin(out *Set, key []int) { p.out, p.key = out, key }

// AddBatch takes rows of weight 1 or -1.
func (p *Pairer) AddBatch(b *row.Batch) {
	for i := 0; i < b.Len(); i++ {
		values := b.Row(i)
		if b.Weights[i] > 0 {
			p.insert(values)
			continue
		}
		p.Finish()
		if i+1 == b.Len() {
			p.holding = true
			p.held, p.heldKey = row.AppendRow(p.held[:0], values), row.AppendKey(p.heldKey[:0], values, p.key)
		} else if next := b.Row(i + 1); b.Weights[i+1] < 0 || !p.sameKey(values, next) {
			p.out.Add(changelog.Delete, values)
		} else {
			i++
			if !sameRow(values, next) {
				p.out.Add(changelog.UpdateBefore, values)
				p.out.Add(changelog.UpdateAfter, next)
			}
		}
	}
}

func (p *Pairer) sameKey(a, b []row.Value) bool {
	for _, c := range p.key {
		if !a[c].Same(b[c]) {
			return false
		}
	}
	return true
}

// sameRow starts from the end, where the aggregates usually are.
func sameRow(a, b []row.Value) bool {
	for i := len(a) - 1; i >= 0; i-- {
		if !a[i].Same(b[i]) {
			return false
		}
	}
	return true
}

func (p *Pairer) insert(values []row.Value) {
	if p.holding {
		p.scratch = row.AppendKey(p.scratch[:0], values, p.key)
		if bytes.Equal(p.scratch, p.heldKey) {
			p.holding = false
			p.scratch = row.AppendRow(p.scratch[:0], values)
			if !bytes.Equal(p.scratch, p.held) {
				p.out.AddEncoded(changelog.UpdateBefore, p.held)
				p.out.AddEncoded(changelog.UpdateAfter, p.scratch)
			}
			return
		}
		p.Finish()
	}
	p.out.Add(changelog.Insert, values)
}

// Finish emits a retraction that nothing completed.
func (p *Pairer) Finish() {
	if p.holding {
		p.holding = false
		p.out.AddEncoded(changelog.Delete, p.held)
	}
}
