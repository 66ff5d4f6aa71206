package operator

import (
	"encoding/binary"

	"github.com/joinery/joinery/row"
)

// A small group has its values in its slots, where they cost no further read. A large one would then be rewritten whole at
// each change, so its values overflow into other maps, and its slot starts with overflowMark:
//
//   - A fold whose result is small keeps them in a tree, and the rest of the slot is what Result needs.
//   - A window gives its result once, so there the changes wait in a backlog until it closes.
//
// A list in a slot is valid at any size, and overflows at its next change. So code that converts state works on lists,
// which gather makes.

const (
	// overflowMark starts no value and no bag entry of weight 1.
	overflowMark = 0x7f
	// maxInlineBytes is the most that a list may hold before it overflows.
	maxInlineBytes = 512
	// maxInlineChanges is the most changes that are made at once to the list of an open window.
	maxInlineChanges = 64
)

func hasOverflowed(list []byte) bool { return len(list) > 0 && list[0] == overflowMark }

// overflowed returns the slot of a list that has overflowed, with the values that stand in for it.
func overflowed(env *Env, values ...row.Value) row.Value {
	return env.Arena.Keep(row.AppendValues(append(env.Arena.Buffer(), overflowMark), values))
}

// A listFold has one slot, with a list of its inputs.
type listFold interface {
	// take returns the changes that Add was given for a group, and forgets them.
	take(g Group) []edit
	// merge returns a list with some changes. It uses no scratch memory, so any goroutine may call it.
	merge(env *Env, list row.Value, changes []edit) row.Value
}

// KeepsList reports whether a fold's slot holds all its inputs.
func KeepsList(fold Fold) bool {
	_, keeps := fold.(listFold)
	return keeps
}

// tree returns where a call keeps the values of its large groups, or nil.
func (c *Call) tree() *Trees {
	switch fold := c.Fold.(type) {
	case *Extreme:
		return fold.Sorted
	case *Percentile:
		return fold.Sorted
	case *Sequence:
		return fold.Sorted
	}
	return nil
}

func backlogKey(dst, group []byte, call int) []byte {
	return binary.AppendUvarint(append(dst, group...), uint64(call))
}

// postpone is complete for a call in a window. An entry of the backlog is a row's arguments with its weight or, with
// a weight of 0, the list as it was when it overflowed.
func (a *Aggregate) postpone(env *Env, fold listFold, call int, g Group, slot *row.Value) {
	changes := fold.take(g)
	if len(changes) == 0 {
		return
	}
	list := slot.Bytes()
	if !hasOverflowed(list) && len(list) <= maxInlineBytes && len(changes) <= maxInlineChanges {
		*slot = fold.merge(env, *slot, changes)
		return
	}
	a.key = backlogKey(a.key[:0], g.key(), call)
	if !hasOverflowed(list) {
		a.Backlog.add(a.key, appendEntry(nil, list, 0))
		*slot = overflowed(env)
	}
	entries := a.entries[:0]
	for i, change := range changes {
		a.encoded = row.AppendValues(a.encoded[:0], change.args)
		entries = appendEntry(entries, a.encoded, change.weight)
		if len(entries) >= blockBytes || i == len(changes)-1 {
			a.Backlog.add(a.key, entries)
			entries = entries[:0]
		}
	}
	a.entries = entries
}

// A backlogReader makes a list again of the entries of its backlog.
type backlogReader struct {
	list    row.Value
	changes []edit
}

func (r *backlogReader) read(encoded []byte, weight int64) {
	if weight == 0 {
		r.list = row.Bytes(encoded)
	} else {
		r.changes = append(r.changes, edit{row.Bytes(encoded).List(nil), weight})
	}
}

// takeBacklogs brings the lists of a window that closes back into its slots.
func (a *Aggregate) takeBacklogs(env *Env, key []byte, slots []row.Value) {
	for c := range a.Calls {
		fold, isList := a.Calls[c].Fold.(listFold)
		if !isList {
			continue
		}
		if slot := &a.slotsOf(c, slots)[0]; hasOverflowed(slot.Bytes()) {
			var backlog backlogReader
			a.key = backlogKey(a.key[:0], key, c)
			a.Backlog.take(env, a.key, backlog.read)
			*slot = fold.merge(env, backlog.list, backlog.changes)
		}
	}
}

// gather gives one call's slots, which are from a snapshot, the list that they would hold if it had not overflowed.
func (a *Aggregate) gather(env *Env, key []byte, call int, slots []row.Value) {
	fold, isList := a.Calls[call].Fold.(listFold)
	if !isList || !hasOverflowed(slots[0].Bytes()) {
		return
	}
	if a.Backlog != nil {
		var backlog backlogReader
		a.Backlog.each(env.state, backlogKey(nil, key, call), backlog.read)
		slots[0] = fold.merge(env, backlog.list, backlog.changes)
		return
	}
	switch fold := fold.(type) {
	case *Percentile:
		slots[0] = fold.gather(env, key)
	case *Sequence:
		slots[0] = fold.gather(env, key)
	}
}

// gathered decodes a group from a snapshot, with all its lists in its slots.
func (a *Aggregate) gathered(env *Env, key []byte) []row.Value {
	slots := make([]row.Value, a.width())
	row.DecodeRow(slots, env.get(a.Groups, key))
	for c := range a.Calls {
		a.gather(env, key, c, a.slotsOf(c, slots))
	}
	return slots
}
