package change

import (
	"bytes"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/row"
)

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
