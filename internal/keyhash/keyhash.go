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
	case n >= 8:
		a, b = binary.LittleEndian.Uint64(key), binary.LittleEndian.Uint64(key[n-8:])
	case n >= 4:
		a, b = uint64(binary.LittleEndian.Uint32(key)), uint64(binary.LittleEndian.Uint32(key[n-4:]))
	case n > 0:
		a = uint64(key[0]) | uint64(key[n/2])<<8 | uint64(key[n-1])<<16
	}
	high, low := bits.Mul64(a^seeds[0], b^seeds[1])
	high, low = bits.Mul64(high^low^uint64(len(key)), seeds[2])
	return uint32(high^low) | 1<<31
}
