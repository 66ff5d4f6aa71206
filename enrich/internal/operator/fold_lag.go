package operator

import "github.com/joinery/joinery/row"

// Lag is LAG(value, offset, default), over rows that are never retracted.
// Slots: the result, and a list of the last Offset values.
type Lag struct {
	Offset int
	recent []row.Value
}

// Slots implements Fold.
func (*Lag) Slots() int { return 2 }

// Add implements Fold. Its arguments are the value and the default.
func (l *Lag) Add(env *Env, _ Group, slots, args []row.Value, _ int64) {
	l.recent = append(slots[1].List(l.recent[:0]), args[0])
	result, kept := args[1], l.recent
	if len(kept) > l.Offset {
		result, kept = kept[0], kept[1:]
	}
	slots[0] = env.Arena.Clone(result)
	slots[1] = env.Arena.Keep(row.AppendValues(env.Arena.Buffer(), kept))
}

// Result implements Fold.
func (*Lag) Result(slots []row.Value) (row.Value, error) { return slots[0], nil }

// Place is RANK or DENSE_RANK over rows that come in order of their argument and are never retracted.
// Slots: the result, the count of rows, and the last argument.
type Place struct{ Dense bool }

// Slots implements Fold.
func (*Place) Slots() int { return 3 }

// Add implements Fold.
func (p *Place) Add(_ *Env, _ Group, slots, args []row.Value, _ int64) {
	bump(&slots[1], 1)
	if args[0].Same(slots[2]) {
		return
	}
	slots[2] = args[0]
	if p.Dense {
		bump(&slots[0], 1)
	} else {
		slots[0] = slots[1]
	}
}

// Result implements Fold.
func (*Place) Result(slots []row.Value) (row.Value, error) { return slots[0], nil }
