package operator

import "github.com/joinery/joinery/row"

// Pick is FIRST_VALUE or LAST_VALUE over rows that are never retracted. Slot: the result.
type Pick struct{ Last bool }

// Slots implements Fold.
func (*Pick) Slots() int { return 1 }

// Add implements Fold.
func (p *Pick) Add(env *Env, _ Group, slots, args []row.Value, _ int64) {
	if !args[0].IsNull() && (p.Last || slots[0].IsNull()) {
		slots[0] = env.Arena.Clone(args[0])
	}
}

// Result implements Fold.
func (*Pick) Result(slots []row.Value) (row.Value, error) { return slots[0], nil }
