package operator

import (
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// RangeFinder finds a table's rows by a key, which may be empty, and by the span of each probe.
//
// State: the table's rows by key and span, in a shared map, kept in step with the table.
type RangeFinder struct {
	Table  Scan
	In     Shape
	Key    Key
	Bounds *Bounds
	Trees  IntervalTrees

	span         span
	key, encoded []byte
}

// rangeProbes is how many rows look up ranges together. All that they find is held at once, and each may find the whole table.
const rangeProbes = 64

// Relation implements TableIndex.
func (x *RangeFinder) Relation() uint64 { return x.Table.Relation }

// Update implements TableIndex.
func (x *RangeFinder) Update(tx *ApplyContext) {
	x.Table.Apply(tx, func(in *row.Batch) {
		for i, weight := range in.Weights {
			x.add(&tx.Env, in.Row(i), weight)
		}
	})
	x.Trees.flush()
}

func (x *RangeFinder) add(env *Env, values []row.Value, weight int64) {
	var matchable bool
	x.key, matchable = x.Key.append(env, x.key[:0], values)
	if env.Err != nil {
		x.In.fail(env, values, weight)
	} else if matchable {
		x.Bounds.fill(&env.Context, &x.span, values)
		x.encoded = row.AppendRow(x.encoded[:0], values)
		// A second copy of a row can stand apart from the first, since Find gives each copy anyway.
		x.Trees.add(x.key, interval{x.span.low, x.span.high, x.encoded, weight, weight > 0})
	}
}

// Fill indexes a table that has rows already, as after an upgrade. It does nothing if the index has any.
func (x *RangeFinder) Fill(rows func(relation uint64, visit func(encoded []byte, copies int64))) {
	stored, isEmpty := x.Trees.Nodes.View(), true
	defer stored.Close()
	stored.Scan(nil, func(_, _ []byte) bool {
		isEmpty = false
		return false
	})
	if !isEmpty {
		return
	}
	var env Env
	values := make([]row.Value, x.In.Width)
	rows(x.Relation(), func(encoded []byte, copies int64) {
		row.DecodeRow(values, encoded)
		x.add(&env, values, copies)
	})
	x.Trees.flush()
}

// Find implements Finder.
func (x *RangeFinder) Find(tx *ApplyContext, p *Probe) {
	x.Trees.Nodes.ReadShared(func(shared store.Shared) {
		nodes := nodeReader(shared)
		for i := range p.Len() {
			p.searches[i].start(&tx.Env, nodes, shared.Get(p.Key(i)))
			p.group.searches = append(p.group.searches, &p.searches[i])
		}
		p.group.descend(shared)
		for i := range p.Len() {
			for search := &p.searches[i]; search.next(); {
				tx.Visit(1)
				for range search.weight {
					p.Found(search.row)
				}
			}
			p.Done()
		}
	})
}
