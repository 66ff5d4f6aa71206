package operator

import "github.com/joinery/joinery/row"

// Pick is FIRST_VALUE or LAST_VALUE over rows that are never retracted. Slot: the result.
type Pick struct {
	resultInSlot
	Last bool
}

// Slots implements Fold.
func (*Pick) Slots() int { return 1 }

// Add implements Fold.
func (p *Pick) Add(env *Env, _ Group, slots, args []row.Value, _ int64) {
	if !args[0].IsNull() && (p.Last || slots[0].IsNull()) {
		slots[0] = env.Arena.Clone(args[0])
	}
}

// RunningRank is RANK or DENSE_RANK over rows that come in order of their argument and are never retracted.
// Slots: the result, the count of rows, and the last argument.
type RunningRank struct {
	resultInSlot
	Dense bool
}

// Slots implements Fold.
func (*RunningRank) Slots() int { return 3 }

// Add implements Fold.
func (p *RunningRank) Add(_ *Env, _ Group, slots, args []row.Value, _ int64) {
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
