package cost

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/joinery/joinery/enrich"
)

type namedJoin struct{ name, from string }

var rangeJoins = []namedJoin{
	{"lookup", "e JOIN r FOR SYSTEM_TIME AS OF PROCTIME() ON x BETWEEN lo AND hi"},
	{"keyed-lookup", "e JOIN r FOR SYSTEM_TIME AS OF PROCTIME() ON e.k = r.k AND x BETWEEN lo AND hi"},
	{"live", "e JOIN r ON x BETWEEN lo AND hi"},
	{"keyed-live", "e JOIN r ON e.k = r.k AND x BETWEEN lo AND hi"},
}

// A rangeTable has so many ranges of 1,000 numbers each, end to end, under ten keys.
type rangeTable int

// create makes a view that joins the stream e to the table r, which it fills out of order.
func (size rangeTable) create(e *engine, from string) {
	e.sql(`CREATE TABLE e (k INT, x BIGINT); CREATE TABLE r (id INT PRIMARY KEY, k INT, lo BIGINT, hi BIGINT, place STRING);
		CREATE VIEW v AS SELECT x, place FROM ` + from)
	e.fill("r", int(size), func(i int) string { return size.row(i, "Oslo") })
}

func (size rangeTable) row(i int, place string) string {
	id := i * 7919 % int(size)
	return fmt.Sprintf(`{"id": %d, "k": %d, "lo": %d, "hi": %d, "place": %q}`, id, id%10, 1000*id, 1000*id+999, place)
}

// event falls in one of the ranges, far from the one before.
func (size rangeTable) event(i int) string {
	x := int(uint64(i)*0x9E3779B97F4A7C15>>24) % (1000 * int(size))
	return fmt.Sprintf(`{"k": %d, "x": %d}`, x/1000%10, x)
}

// BenchmarkRangeJoinRate posts 2 million events against 100,000 ranges, 10,000 at a time from four clients.
// It reports events for each second, and for each second of the process's CPU, which includes decoding, the log and checkpoints.
func BenchmarkRangeJoinRate(b *testing.B) {
	const ranges, posts, events, clients = rangeTable(100_000), 200, 10_000, 4
	bodies := make([]string, posts)
	for i := range bodies {
		var body strings.Builder
		for j := range events {
			body.WriteString(ranges.event(i*events+j) + "\n")
		}
		bodies[i] = body.String()
	}
	// The same rows by an equality are the yardstick.
	for _, join := range append([]namedJoin{{"equality", "e JOIN r ON x / 1000 = id"}}, rangeJoins...) {
		b.Run(join.name, func(b *testing.B) {
			for b.Loop() {
				e := open(b)
				ranges.create(e, join.from)
				runtime.GC()
				began, cpu, before := time.Now(), cpuTime(b), e.Stats().BytesLogged
				var posters sync.WaitGroup
				for share := range slices.Chunk(bodies, posts/clients) {
					posters.Go(func() {
						for _, body := range share {
							e.post("e", body)
						}
					})
				}
				posters.Wait()
				b.ReportMetric(posts*events/time.Since(began).Seconds(), "events/s")
				b.ReportMetric(posts*events/(cpuTime(b)-cpu).Seconds(), "events/CPU-s")
				b.ReportMetric(float64(e.Stats().BytesLogged-before)/(posts*events), "B-logged/event")
				view, err := e.Info(enrich.KindView, "v")
				e.must(err)
				if view.Status.Changes != posts*events {
					b.Fatalf("%d events were joined", view.Status.Changes)
				}
				e.must(e.Close())
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkRangeJoin posts one event and changes one range in a join of a million ranges with a million events.
func BenchmarkRangeJoin(b *testing.B) {
	for _, join := range rangeJoins {
		b.Run(join.name, func(b *testing.B) {
			tenfold(b, 1_000_000, 2000, func(e *engine, size int) func(int) {
				ranges := rangeTable(size)
				ranges.create(e, join.from)
				e.fill("e", size, ranges.event)
				return func(i int) {
					e.post("e", ranges.event(size+i))
					e.post("r", ranges.row(i, "Lima"))
				}
			})
		})
	}
}

const timedColumns = "k INT, n BIGINT, ts AS TO_TIMESTAMP_LTZ(n * 1000, 3), WATERMARK FOR ts AS ts - INTERVAL '0.001' SECOND"

func everySecond(i int) string { return fmt.Sprintf(`{"k": 1, "n": %d}`, i) }

// BenchmarkLaggingJoin posts one event to each side of a join, one of which is a million events ahead on the same key.
func BenchmarkLaggingJoin(b *testing.B) {
	for _, join := range []struct{ name, key, from string }{
		{"interval", "", "a JOIN b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1' SECOND"},
		{"temporal", ", PRIMARY KEY (k) NOT ENFORCED", "a JOIN b FOR SYSTEM_TIME AS OF a.ts ON a.k = b.k"},
	} {
		b.Run(join.name, func(b *testing.B) {
			tenfold(b, 1_000_000, 2000, func(e *engine, size int) func(int) {
				e.sql(fmt.Sprintf("CREATE TABLE a (%s); CREATE TABLE b (%[1]s%s); CREATE VIEW v AS SELECT b.n FROM %s", timedColumns, join.key, join.from))
				e.fill("b", size, everySecond)
				return func(i int) {
					e.post("a", everySecond(i))
					e.post("b", everySecond(size+i))
				}
			})
		})
	}
}

// BenchmarkOver posts one event to a frame of 100,000 rising values, which the oldest then leaves.
func BenchmarkOver(b *testing.B) {
	for _, c := range []struct{ name, call string }{
		{"MIN/ROWS", "MIN(n) OVER (ORDER BY ts ROWS %d PRECEDING)"},
		{"MAX/RANGE", "MAX(-n) OVER (ORDER BY ts RANGE INTERVAL '%d' SECOND(6) PRECEDING)"},
		{"FIRST_VALUE", "FIRST_VALUE(n) OVER (ORDER BY ts ROWS %d PRECEDING)"},
		{"PERCENTILE", "PERCENTILE(n, 0.9) OVER (ORDER BY ts ROWS %d PRECEDING)"},
		{"COUNT-DISTINCT", "COUNT(DISTINCT n) OVER (ORDER BY ts ROWS %d PRECEDING)"},
		{"LAG", "LAG(n, %d / 10) OVER (ORDER BY ts)"},
	} {
		b.Run(c.name, func(b *testing.B) {
			tenfold(b, 100_000, 2000, func(e *engine, size int) func(int) {
				e.sql(fmt.Sprintf("CREATE TABLE a (%s); CREATE VIEW v AS SELECT %s FROM a", timedColumns, fmt.Sprintf(c.call, size)))
				e.fill("a", size, everySecond)
				return func(i int) { e.post("a", everySecond(size+i)) }
			})
		})
	}
}
