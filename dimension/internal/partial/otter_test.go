package partial

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"runtime"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/maypok86/otter/v2"

	"github.com/joinery/joinery/internal/keyhash"
)

const (
	benchEntries = 1_000_000
	benchKeys    = 4_000_000 // looked up in each measurement
	benchBatch   = 1000
)

// benchRows is an answer of one 100-byte row.
var benchRows = append([]byte{100}, make([]byte, 100)...)

// A contender is the memory tier, or a library that could take its place.
type contender struct {
	put func(key []byte)
	// find calls found for each key of a batch, with nil for a miss.
	find func(keys [][]byte, found func(key, rows []byte))
}

func newOwnTier(maxRows int64, prefetch bool) contender {
	m := newMemory(Policy{MaxRows: maxRows, MaxBytes: math.MaxInt64, AfterWrite: time.Hour, AfterAccess: Forever})
	var hashes []uint32
	return contender{
		put: func(key []byte) { m.put(keyhash.Of(key), string(key), benchRows, 0, 0, false) },
		find: func(keys [][]byte, found func(key, rows []byte)) {
			hashes = hashes[:0]
			for _, key := range keys {
				hashes = append(hashes, keyhash.Of(key))
			}
			for i, key := range keys {
				if prefetch && i%prefetchKeys == 0 {
					m.prefetch(hashes[i:min(i+prefetchKeys, len(hashes))])
				}
				if e := m.get(hashes[i], key, 0); e != nil {
					m.use(e, 0)
					found(key, e.answer())
				} else {
					found(key, nil)
				}
			}
		},
	}
}

// newOtter is otter at its cheapest: it keeps each answer's time but no expiry queue, and a lookup does not copy its key.
func newOtter(maxRows int64) contender {
	type answer struct {
		rows   []byte
		loaded time.Duration
	}
	cache := otter.Must(&otter.Options[string, answer]{
		MaximumWeight: uint64(maxRows),
		Weigher:       func(_ string, a answer) uint32 { return uint32(rowsCharged(a.rows)) },
	})
	return contender{
		put: func(key []byte) { cache.Set(string(key), answer{append([]byte(nil), benchRows...), 0}) },
		find: func(keys [][]byte, found func(key, rows []byte)) {
			for _, key := range keys {
				a, _ := cache.GetIfPresent(unsafe.String(&key[0], len(key)))
				found(key, a.rows)
			}
		},
	}
}

// cpuTime returns the processor time that work took in all threads, and so counts a cache's background work.
func cpuTime(work func()) float64 {
	var before, after syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &before)
	work()
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &after)
	return float64(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano())
}

func liveBytes() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// eachBatch gives batches of keys that are shaped like an index's: a prefix, and then a number.
func eachBatch(numbers []uint64, visit func(keys [][]byte)) {
	keys := make([][]byte, benchBatch)
	for start := 0; start+benchBatch <= len(numbers); start += benchBatch {
		for i := range keys {
			keys[i] = binary.BigEndian.AppendUint64(append(keys[i][:0], "prefix.."...), numbers[start+i])
		}
		visit(keys)
	}
}

func draw(count int, next func(i int) uint64) []uint64 {
	numbers := make([]uint64, count)
	for i := range numbers {
		numbers[i] = next(i)
	}
	return numbers
}

// BenchmarkAgainstOtter gives the figures in docs/caching.md. Run it with -benchtime 1x.
func BenchmarkAgainstOtter(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	zipf := func(size uint64) []uint64 {
		ranks := rand.NewZipf(random, 1.1, 1, size-1)
		return draw(benchKeys, func(int) uint64 { return ranks.Uint64() * 7919 % size })
	}
	all := draw(benchEntries, func(i int) uint64 { return uint64(i) })
	uniform := draw(benchKeys, func(int) uint64 { return random.Uint64N(benchEntries) })
	skewed, overflowing := zipf(benchEntries), zipf(10*benchEntries)
	for _, c := range []struct {
		name string
		make func(maxRows int64) contender
	}{
		{"own", func(maxRows int64) contender { return newOwnTier(maxRows, true) }},
		{"own-without-prefetch", func(maxRows int64) contender { return newOwnTier(maxRows, false) }},
		{"otter", newOtter},
	} {
		b.Run(c.name, func(b *testing.B) {
			cache, empty := c.make(2*benchEntries), liveBytes()
			b.ReportMetric(cpuTime(func() {
				eachBatch(all, func(keys [][]byte) {
					for _, key := range keys {
						cache.put(key)
					}
				})
			})/benchEntries, "ns/put")
			b.ReportMetric((liveBytes()-empty)/benchEntries, "B/entry")
			b.ReportMetric(cpuTime(runtime.GC)/1e6, "ms/GC")
			copied := make([]byte, len(benchRows))
			for unit, numbers := range map[string][]uint64{"ns/uniform-hit": uniform, "ns/zipf-hit": skewed} {
				b.ReportMetric(cpuTime(func() {
					eachBatch(numbers, func(keys [][]byte) {
						cache.find(keys, func(key, rows []byte) {
							if copy(copied, rows) == 0 {
								b.Fatalf("%x is missing", key)
							}
						})
					})
				})/benchKeys, unit)
			}

			// This cache has room for 1% of the keys.
			small, misses := c.make(benchEntries/10), 0
			eachBatch(overflowing, func(keys [][]byte) {
				small.find(keys, func(key, rows []byte) {
					if rows == nil {
						misses++
						small.put(key)
					}
				})
			})
			b.ReportMetric(100*float64(misses)/benchKeys, "%missed")
			b.ReportMetric(0, "ns/op")
		})
	}
}
