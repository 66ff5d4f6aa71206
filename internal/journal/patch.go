package journal

import (
	"encoding/binary"
	"maps"
	"slices"
)

// A Place is where a record is: Part counts the records of its channel that come before it in its transaction.
type Place struct {
	Channel, Seq uint64
	Part         int
}

// next returns the place of the record that follows in the channel.
func (p Place) next(r Record) Place {
	if r.Seq == p.Seq {
		return Place{r.Channel, r.Seq, p.Part + 1}
	}
	return Place{r.Channel, r.Seq, 0}
}

// A Patch shortens one record's payload. It holds none of the bytes that it takes out, so it can be stored.
type Patch struct {
	// Length is that of the payload which it is for. The result is shorter, so no patch applies twice.
	Length int
	// Splices holds, for each: the bytes kept since the last one, taken out and put in, as uvarints, and then those put in.
	Splices []byte

	end int // of the last splice
}

// Splice replaces the bytes from start to end, which must come after those of the last call.
func (p *Patch) Splice(start, end int, with ...byte) {
	for _, n := range [...]int{start - p.end, end - start, len(with)} {
		p.Splices = binary.AppendUvarint(p.Splices, uint64(n))
	}
	p.Splices, p.end = append(p.Splices, with...), end
}

func (p *Patch) apply(payload []byte) []byte {
	if len(payload) != p.Length {
		return payload
	}
	patched := make([]byte, 0, len(payload))
	for rest := p.Splices; len(rest) > 0; {
		var sizes [3]uint64
		for i := range sizes {
			size, n := binary.Uvarint(rest)
			sizes[i], rest = size, rest[n:]
		}
		patched = append(append(patched, payload[:sizes[0]]...), rest[:sizes[2]]...)
		payload, rest = payload[sizes[0]+sizes[1]:], rest[sizes[2]:]
	}
	return append(patched, payload...)
}

// Patches gives the patches of each record, in order. A record that they empty keeps its place and its time.
type Patches map[Place][]Patch

// With returns the patches of both, and changes neither.
func (p Patches) With(later Patches) Patches {
	both := Patches{}
	maps.Copy(both, p)
	for place, patches := range later {
		both[place] = slices.Concat(both[place], patches)
	}
	return both
}

// Apply returns a record's payload with its patches applied.
func (p Patches) Apply(place Place, payload []byte) []byte {
	for _, patch := range p[place] {
		payload = patch.apply(payload)
	}
	return payload
}

// Overlay has cursors apply patches that Purge has yet to write to the files. They must not change afterwards.
func (j *Journal) Overlay(patches Patches) {
	j.index.Lock()
	defer j.index.Unlock()
	j.overlay = patches
}
