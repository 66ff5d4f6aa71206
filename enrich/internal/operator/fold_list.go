package operator

import (
	"slices"

	"github.com/joinery/joinery/row"
)

// The result of these folds holds every input, so their one slot is a list of
// them all. A transaction costs the size of each list that it touches, once. overflow.go says when that is avoided.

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

func (c *Collect) take(g Group) []edit { return c.pending.take(g) }

func (c *Collect) complete(env *Env, g Group, slots []row.Value) {
	if changes := c.take(g); len(changes) > 0 {
		slots[0] = c.merge(env, slots[0], changes)
	}
}

func (c *Collect) merge(env *Env, list row.Value, all []edit) row.Value {
	for held := list.List(nil); len(held) > 0; held = held[2:] {
		all = append(all, edit{held[:1], held[1].Int()})
	}
	env.Visit(len(all))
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
	return row.Bytes(multiset)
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
	// Sorted may be set if entries are single values in order of arrival, and Finish needs only the first and the last.
	Sorted *Trees

	pending edits
	item    []byte
}

// Slots implements Fold.
func (*Sequence) Slots() int { return 1 }

// Add implements Fold.
func (s *Sequence) Add(env *Env, g Group, _, args []row.Value, weight int64) {
	if s.KeepNulls || !args[0].IsNull() {
		s.pending.add(env, g, args, weight)
	}
}

// retractions counts the copies of each encoded entry that are yet to be removed.
type retractions struct {
	copies map[string]int64
	key    []byte
}

func retractionsIn(changes []edit) *retractions {
	r := &retractions{copies: map[string]int64{}}
	for _, change := range changes {
		if change.weight < 0 {
			r.key = row.AppendValues(r.key[:0], change.args)
			r.copies[string(r.key)] -= change.weight
		}
	}
	return r
}

// use takes up to so many retractions of an entry, and returns how many there were.
func (r *retractions) use(entry []row.Value, most int64) int64 {
	if len(r.copies) == 0 {
		return 0
	}
	r.key = row.AppendValues(r.key[:0], entry)
	used := min(r.copies[string(r.key)], most)
	if used > 0 {
		r.copies[string(r.key)] -= used
	}
	return used
}

// take leaves out, if the fold is Steady, the insertions and retractions that cancel.
func (s *Sequence) take(g Group) []edit {
	changes := s.pending.take(g)
	if !s.Steady {
		return changes
	}
	retracted := retractionsIn(changes)
	for i := range changes {
		if change := &changes[i]; change.weight > 0 {
			change.weight -= retracted.use(change.args, change.weight)
		}
	}
	for i := range changes {
		if change := &changes[i]; change.weight < 0 {
			change.weight = -retracted.use(change.args, -change.weight)
		}
	}
	return slices.DeleteFunc(changes, func(change edit) bool { return change.weight == 0 })
}

func (s *Sequence) complete(env *Env, g Group, slots []row.Value) {
	changes := s.take(g)
	switch {
	case len(changes) == 0:
	case hasOverflowed(slots[0].Bytes()):
		slots[0] = s.applyToTree(env, g, changes)
	default:
		slots[0] = s.merge(env, slots[0], changes)
		if s.Sorted != nil && len(slots[0].Bytes()) > maxInlineBytes {
			slots[0] = s.overflow(env, g, slots[0])
		}
	}
}

func (s *Sequence) merge(env *Env, list row.Value, changes []edit) row.Value {
	entries := slices.Collect(slices.Chunk(list.List(nil), s.Arity))
	for _, change := range changes {
		for range change.weight {
			entries = append(entries, change.args)
		}
	}
	env.Visit(len(entries))
	retracted := retractionsIn(changes)
	entries = slices.DeleteFunc(entries, func(entry []row.Value) bool { return retracted.use(entry, 1) > 0 })
	if len(s.Order) > 0 {
		slices.SortStableFunc(entries, s.Order.Compare)
	}
	return row.List(slices.Concat(entries...)...)
}

// Result implements Fold.
func (s *Sequence) Result(slots []row.Value) (row.Value, error) {
	list := slots[0].Bytes()
	if hasOverflowed(list) {
		list = list[1:]
	}
	return s.Finish(row.Bytes(list).List(nil))
}
