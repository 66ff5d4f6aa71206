package operator

import (
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/row"
)

// writeDirect writes a group's net change. Either of its states may be nil, for no result.
// The key is the start of both rows as it is, so it is neither decoded nor encoded again.
func (a *Aggregate) writeDirect(env *Env, out *change.Set, key []byte, before, now []row.Value) {
	old, fresh := a.results[:len(a.Calls)], a.results[len(a.Calls):]
	retracts := before != nil && a.compute(env, key, before, -1, old)
	inserts := now != nil && a.compute(env, key, now, 1, fresh)
	switch {
	case retracts && inserts:
		if !slices.EqualFunc(old, fresh, row.Value.Same) {
			a.writeResult(out, changelog.UpdateBefore, key, old)
			a.writeResult(out, changelog.UpdateAfter, key, fresh)
		}
	case retracts:
		a.writeResult(out, changelog.Delete, key, old)
	case inserts:
		a.writeResult(out, changelog.Insert, key, fresh)
	}
}

// compute fills in the result of each call, or reports the group as failed.
func (a *Aggregate) compute(env *Env, key []byte, slots []row.Value, weight int64, results []row.Value) bool {
	for c := range results {
		result, err := a.Calls[c].Fold.Result(slots[a.starts[c]:a.starts[c+1]])
		if err != nil {
			env.Err = err
			a.KeyShape.fail(env, a.decodeKey(key), weight)
			return false
		}
		results[c] = result
	}
	return true
}

func (a *Aggregate) decodeKey(key []byte) []row.Value {
	a.args = slices.Grow(a.args[:0], len(a.Key)+len(a.Calls))[:len(a.Key)]
	row.DecodeRow(a.args, key)
	return a.args
}

func (a *Aggregate) writeResult(out *change.Set, op changelog.Op, key []byte, results []row.Value) {
	if len(results) == 0 || results[len(results)-1].IsNull() { // a row leaves out its last NULLs, the key's too
		out.Add(op, append(a.decodeKey(key), results...))
		return
	}
	out.End(row.AppendValues(append(out.Begin(op), key...), results))
}

// prepareDirect works out once where each call's slots start.
func (a *Aggregate) prepareDirect() {
	a.starts, a.results = []int{1}, make([]row.Value, 2*len(a.Calls))
	for c, call := range a.Calls {
		a.starts = append(a.starts, a.starts[c]+call.Fold.Slots())
	}
}
