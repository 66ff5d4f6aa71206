// Package keyhash hashes keys for tables in memory. The seed changes with every process, so
// that nobody can choose keys that collide, and so a hash must never be stored.
package keyhash

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

var (
	seed  = maphash.MakeSeed()
	seeds = [3]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64() | 1}
)

// Of returns a hash that is never 0. Most keys are short enough for two multiplications.
func Of(key []byte) uint32 {
	var a, b uint64
	switch n := len(key); {
	case n > 16:
		return uint32(maphash.Bytes(seed, key)) | 1<<31
	case n >= 4: // four loads that overlap cover 4 to 16 bytes
		le, last, step := binary.LittleEndian, n-4, n>>3<<2
		a = uint64(le.Uint32(key)) | uint64(le.Uint32(key[step:]))<<32
		b = uint64(le.Uint32(key[last-step:])) | uint64(le.Uint32(key[last:]))<<32
	case n > 0:
		a = uint64(key[0]) | uint64(key[n/2])<<8 | uint64(key[n-1])<<16
	}
	high, low := bits.Mul64(a^seeds[0], b^seeds[1])
	high, low = bits.Mul64(high^low^uint64(len(key)), seeds[2])
	return uint32(high^low) | 1<<31
}

// Equal reports whether two keys are the same. For short ones it has no branch on their length.
func Equal(a, b []byte) bool {
	n := len(a)
	if n != len(b) || uint(n-4) > 12 {
		return string(a) == string(b)
	}
	le, last, step := binary.LittleEndian, n-4, n>>3<<2
	return (le.Uint32(a)^le.Uint32(b))|(le.Uint32(a[step:])^le.Uint32(b[step:]))|
		(le.Uint32(a[last-step:])^le.Uint32(b[last-step:]))|(le.Uint32(a[last:])^le.Uint32(b[last:])) == 0
}
