package partial

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"
)

func TestMemoryHoldsOnlyWhatWasLastPutWithinItsBounds(t *testing.T) {
	for _, bounds := range [][2]int64{{1, 1 << 30}, {40, 1 << 30}, {1 << 30, 1 << 10}, {1 << 30, 40 << 10}, {1 << 30, 1 << 30}} {
		random := rand.New(rand.NewPCG(1, uint64(bounds[0]+bounds[1])))
		m := newMemory(Policy{MaxRows: bounds[0], MaxBytes: bounds[1], AfterWrite: Forever, AfterAccess: Forever, Absence: true})
		last, hits, unbounded := map[string][]byte{}, 0, bounds[0] == bounds[1]
		for now := range time.Duration(40_000) {
			key := strconv.Itoa(random.IntN(1 + random.IntN(300)))
			hash := hashString(key)&0x3f | 1<<31 // many collide
			switch n := random.IntN(1000); {
			case n == 0:
				m.removeLoadedBy(-1, now)
			case n < 50:
				m.remove(hash, key)
				delete(last, key)
			case n < 500:
				last[key] = nil
				for range random.IntN(3) {
					size := random.IntN(1 << random.IntN(12))
					last[key] = append(binary.AppendUvarint(last[key], uint64(size)), bytes.Repeat([]byte{byte(now)}, size)...)
				}
				m.put(hash, key, last[key], now, now, false)
			default:
				m.prefetch([]uint32{hash})
				want, put := last[key]
				if e := m.get(hash, []byte(key), now); e != nil && (!put || !bytes.Equal(e.answer(), want)) || e == nil && put && unbounded {
					t.Fatalf("bounds %v: the answer for %s at %d is wrong", bounds, key, now)
				} else if e != nil {
					m.use(e, now)
					hits++
				}
			}
			allocated := 0
			for _, chunk := range m.chunks {
				allocated += 8 * cap(chunk)
			}
			// Removed entries must not pile up where nothing is evicted, and the first and last chunks are partly empty.
			if limit := min(bounds[1], 4<<20); m.rows > bounds[0] || m.bytes > limit || int64(allocated) > 2*limit {
				t.Fatalf("bounds %v: %d rows and %d bytes are held in %d", bounds, m.rows, m.bytes, allocated)
			}
		}
		if hits == 0 {
			t.Errorf("bounds %v: nothing was ever found", bounds)
		}
	}
}
