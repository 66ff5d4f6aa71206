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

// Lag is LAG(value, offset, default), over rows that are never retracted.
// Slots: the result, and a list of the last Offset values.
type Lag struct {
	resultInSlot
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
