package operator

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/joinery/joinery/row"
)

// A Sequence whose result needs only its ends has a large group's entries in its tree twice: by arrival, to find
// the ends, and by value, to find the entry that a retraction removes. Its slot then has the first and the last.

// These start the two kinds of item.
const (
	byArrival byte = iota // then the number of arrival and the value
	byValue               // then the value and the number of arrival
)

const arrivalSize = 8

func (s *Sequence) stage(g Group, encoded []byte, arrival uint64, weight int64) {
	s.item = append(binary.BigEndian.AppendUint64(append(s.item[:0], byArrival), arrival), encoded...)
	s.Sorted.stage(g.key(), s.item, weight)
	s.item = binary.BigEndian.AppendUint64(append(append(s.item[:0], byValue), encoded...), arrival)
	s.Sorted.stage(g.key(), s.item, weight)
}

// lastArrived returns the last item by arrival, or nil.
func (s *Sequence) lastArrived(env *Env, root []byte) []byte {
	return s.Sorted.itemAt(env, root, max(copiesUnder(root)/2-1, 0))
}

// applyToTree makes some changes to the entries in a group's tree, and returns its slot.
func (s *Sequence) applyToTree(env *Env, g Group, changes []edit) row.Value {
	var arrival uint64
	if last := s.lastArrived(env, s.Sorted.root(env, g.key())); last != nil {
		arrival = binary.BigEndian.Uint64(last[1:])
	}
	var sought []byte
	for _, change := range changes {
		sought = row.AppendValue(append(sought[:0], byValue), change.args[0])
		for range change.weight {
			arrival++
			s.stage(g, sought[1:], arrival, 1)
		}
		for range -change.weight {
			if earliest := s.Sorted.firstFrom(env, s.Sorted.root(env, g.key()), sought); bytes.HasPrefix(earliest, sought) {
				s.stage(g, sought[1:], binary.BigEndian.Uint64(earliest[len(sought):]), -1)
			}
		}
	}
	root := s.Sorted.root(env, g.key())
	switch copiesUnder(root) / 2 {
	case 0:
		return row.Bytes(nil)
	case 1:
		return overflowed(env, arrivedValue(s.lastArrived(env, root)))
	}
	return overflowed(env, arrivedValue(s.Sorted.itemAt(env, root, 0)), arrivedValue(s.lastArrived(env, root)))
}

func arrivedValue(item []byte) row.Value {
	v, _ := row.DecodeValue(item[1+arrivalSize:])
	return v
}

// overflow moves a list into the tree, and returns the group's slot.
func (s *Sequence) overflow(env *Env, g Group, list row.Value) row.Value {
	var insertions []edit
	for entry := range slices.Chunk(list.List(nil), 1) {
		insertions = append(insertions, edit{entry, 1})
	}
	return s.applyToTree(env, g, insertions)
}

func (s *Sequence) gather(env *Env, key []byte) row.Value {
	var list []byte
	s.Sorted.walk(env, s.Sorted.root(env, key), func(item []byte, _ int64) bool {
		if item[0] == byArrival {
			list = append(list, item[1+arrivalSize:]...)
		}
		return item[0] == byArrival
	})
	return row.Bytes(list)
}
