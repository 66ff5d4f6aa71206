package operator

import (
	"encoding/binary"

	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// MaxInlineLag is the greatest offset whose values a partition keeps in its own entry.
const MaxInlineLag = 16

// Lag is LAG(value, offset, default), over rows that are never retracted.
// Slots: the result, and a list of the last Offset values or, if those are in Ring, the count of rows.
type Lag struct {
	resultInSlot
	Offset int
	// Ring is set for a long offset. It has each partition's last values, by their numbers modulo the offset.
	Ring *store.Map

	recent       []row.Value
	key, encoded []byte
}

// Slots implements Fold.
func (*Lag) Slots() int { return 2 }

// Add implements Fold. Its arguments are the value and the default.
func (l *Lag) Add(env *Env, g Group, slots, args []row.Value, _ int64) {
	if l.Ring != nil {
		l.addToRing(env, g, slots, args)
		return
	}
	l.recent = append(slots[1].List(l.recent[:0]), args[0])
	result, kept := args[1], l.recent
	if len(kept) > l.Offset {
		result, kept = kept[0], kept[1:]
	}
	slots[0] = env.Arena.Clone(result)
	slots[1] = env.Arena.Keep(row.AppendValues(env.Arena.Buffer(), kept))
}

func (l *Lag) addToRing(env *Env, g Group, slots, args []row.Value) {
	values := args[:1]
	if !slots[1].IsNumber() { // it is new, or was stored with a list
		l.recent = append(slots[1].List(l.recent[:0]), args[0])
		values, slots[1] = l.recent, row.Int(0)
	}
	for _, v := range values {
		l.key = binary.BigEndian.AppendUint32(append(l.key[:0], g.key()...), uint32(slots[1].Int()%int64(l.Offset)))
		entry, result := l.Ring.Entry(l.key), args[1]
		if entry.Value() != nil {
			result, _ = row.DecodeValue(entry.Value())
		}
		slots[0] = env.Arena.Clone(result)
		l.encoded = row.AppendValue(l.encoded[:0], v)
		entry.Put(l.encoded)
		bump(&slots[1], 1)
	}
}
