package operator

import (
	"slices"

	"github.com/joinery/joinery/row"
)

// The result of these folds holds every input, so their one slot is a list of
// them all. A transaction costs the size of each group that it touches, once.

type edit struct {
	args   []row.Value
	weight int64
}

// edits holds what Add was given, by group, until complete.
type edits map[int][]edit

func (e *edits) add(env *Env, g Group, args []row.Value, weight int64) {
	if *e == nil {
		*e = edits{}
	}
	kept := make([]row.Value, len(args))
	for i, arg := range args {
		kept[i] = env.Arena.Clone(arg)
	}
	(*e)[g.index] = append((*e)[g.index], edit{kept, weight})
}

func (e edits) take(g Group) []edit {
	taken := e[g.index]
	delete(e, g.index)
	return taken
}

// Collect is COLLECT: a multiset of the values that are not NULL.
type Collect struct {
	Type    row.Type
	pending edits
}

// Slots implements Fold.
func (*Collect) Slots() int { return 1 }

// Add implements Fold.
func (c *Collect) Add(env *Env, g Group, _, args []row.Value, weight int64) {
	if !args[0].IsNull() {
		c.pending.add(env, g, args, weight)
	}
}

func (c *Collect) complete(_ *Env, g Group, slots []row.Value) {
	all := c.pending.take(g)
	if len(all) == 0 {
		return
	}
	for held := slots[0].List(nil); len(held) > 0; held = held[2:] {
		all = append(all, edit{held[:1], held[1].Int()})
	}
	order := func(a, b edit) int { return row.Compare(&c.Type, a.args[0], b.args[0]) }
	slices.SortFunc(all, order)
	var multiset []byte
	for i, count := 0, int64(0); i < len(all); i++ {
		count += all[i].weight
		if i+1 == len(all) || order(all[i], all[i+1]) != 0 {
			if count > 0 {
				multiset = row.AppendValue(row.AppendValue(multiset, all[i].args[0]), row.Int(count))
			}
			count = 0
		}
	}
	slots[0] = row.Bytes(multiset)
}

// Result implements Fold.
func (*Collect) Result(slots []row.Value) (row.Value, error) { return row.Bytes(slots[0].Bytes()), nil }

// SortKey orders rows by one column.
type SortKey struct {
	Column     int
	Type       row.Type
	Descending bool
	NullsLast  bool
}

// Order is the keys of an ORDER BY.
type Order []SortKey

// Compare orders two rows.
func (o Order) Compare(a, b []row.Value) int {
	for i := range o {
		key := &o[i]
		x, y := a[key.Column], b[key.Column]
		order, reverse := row.Compare(&key.Type, x, y), key.Descending
		if x.IsNull() || y.IsNull() {
			reverse = key.NullsLast
		}
		if order != 0 && reverse {
			return -order
		} else if order != 0 {
			return order
		}
	}
	return 0
}

// Sequence keeps its arguments in order, by Order and then by arrival, and
// leaves the result to Finish. A retraction removes the earliest equal entry.
type Sequence struct {
	Arity int
	Order Order
	// KeepNulls keeps the entries whose first argument is NULL.
	KeepNulls bool
	// Steady keeps an entry in its place when one transaction retracts it and inserts it again.
	Steady bool
	// Finish gets the entries' values, one entry after another.
	Finish func(entries []row.Value) (row.Value, error)

	pending edits
}

// Slots implements Fold.
func (*Sequence) Slots() int { return 1 }

// Add implements Fold.
func (s *Sequence) Add(env *Env, g Group, _, args []row.Value, weight int64) {
	if s.KeepNulls || !args[0].IsNull() {
		s.pending.add(env, g, args, weight)
	}
}

func (s *Sequence) complete(_ *Env, g Group, slots []row.Value) {
	changes := s.pending.take(g)
	if len(changes) == 0 {
		return
	}
	entries := slices.Collect(slices.Chunk(slots[0].List(nil), s.Arity))
	retracted, key := map[string]int64{}, []byte(nil)
	for _, change := range changes {
		if change.weight < 0 {
			key = row.AppendValues(key[:0], change.args)
			retracted[string(key)] -= change.weight
		}
	}
	cancel := func(entry []row.Value) bool {
		if len(retracted) == 0 {
			return false
		}
		key = row.AppendValues(key[:0], entry)
		if retracted[string(key)] == 0 {
			return false
		}
		retracted[string(key)]--
		return true
	}
	for _, change := range changes {
		for range change.weight {
			if !s.Steady || !cancel(change.args) {
				entries = append(entries, change.args)
			}
		}
	}
	entries = slices.DeleteFunc(entries, cancel)
	if len(s.Order) > 0 {
		slices.SortStableFunc(entries, s.Order.Compare)
	}
	slots[0] = row.List(slices.Concat(entries...)...)
}

// Result implements Fold.
func (s *Sequence) Result(slots []row.Value) (row.Value, error) { return s.Finish(slots[0].List(nil)) }
