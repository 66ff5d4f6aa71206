// Package replicas measures three joinery processes that share a table through Redis.
package replicas

import (
	"flag"
	"math/rand/v2"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/testservices"
)

var (
	interval  = flag.Duration("interval", 200*time.Millisecond, "the table's refresh-interval")
	intervals = flag.Int("intervals", 25, "the intervals over which MySQL's reads are counted")
	pauses    = flag.Int("pauses", 20, "how often the scanner is paused past its lease")
	flushes   = flag.Int("flushes", 1, "how often Redis is flushed with each pause")
)

func TestMain(m *testing.M) { testservices.Main(m) }

func TestReplicasShareScansAndNeverGoBack(t *testing.T) {
	f := startFleet(t, 100*time.Millisecond)
	// Unshared, there would be three. A busy machine makes for fewer, or for the odd takeover.
	if scans := f.readsPerInterval(15); scans == 0 || scans > 2 {
		t.Errorf("MariaDB served %.2f scans an interval", scans)
	}
	f.disturb(3, 1, rand.New(rand.NewPCG(1, 2)))
}

func BenchmarkReplicas(b *testing.B) {
	for b.Loop() {
		f := startFleet(b, *interval)
		b.ReportMetric(f.readsPerInterval(*intervals), "table-reads/interval")
		slowest := f.disturb(*pauses, *flushes, rand.New(rand.NewPCG(3, 4)))
		calm := time.Now()
		f.awaitScanner()
		b.ReportMetric(time.Since(calm).Seconds(), "s/until-shared-again")
		var steps, falls int64
		for _, r := range f.servers {
			steps, falls = steps+r.steps.Load(), falls+r.falls.Load()
		}
		b.ReportMetric(float64(steps), "versions-seen")
		b.ReportMetric(float64(falls), "falls")
		b.ReportMetric(slowest.Seconds(), "s/slowest-takeover")
	}
	b.ReportMetric(0, "ns/op")
}

// readsPerInterval goes from one of the scanner's versions to a later one, so an interval includes the scan's own time.
func (f *fleet) readsPerInterval(intervals int) float64 {
	f.catchUp(nil)
	scanner := f.awaitScanner()
	readsAt := func(step int64) (reads float64, steps int64) {
		eventually(f.t, "the scanner has scanned again", func() bool { return scanner.steps.Load() >= step })
		return f.reads(), scanner.steps.Load()
	}
	readsBefore, first := readsAt(scanner.steps.Load() + 1)
	reads, last := readsAt(first + int64(intervals))
	f.t.Logf("%.2f reads of the table in %d intervals", reads-readsBefore, last-first)
	return (reads - readsBefore) / float64(last-first)
}

// quickRows is the largest table that is refreshed by hand too, within a request's time limit.
const quickRows = 100_000

// disturb pauses the scanner until another has its lease, and flushes Redis, in each round. It returns the longest
// that the others took to show a version written after the pause began.
func (f *fleet) disturb(rounds, flushes int, random *rand.Rand) (slowest time.Duration) {
	jitter := func() { time.Sleep(time.Duration(random.Int64N(int64(f.interval)))) }
	for range rounds {
		scanner := f.awaitScanner()
		jitter()
		must(f.t, scanner.process.Signal(syscall.SIGSTOP))
		start, flushFirst := time.Now(), random.IntN(2) == 0
		f.catchUp(scanner)
		slowest = max(slowest, time.Since(start))
		jitter()
		if flushFirst {
			f.redis.Do(f.t, "FLUSHALL")
		}
		must(f.t, scanner.process.Signal(syscall.SIGCONT))
		if random.IntN(2) == 0 && *tableRows <= quickRows {
			f.servers[random.IntN(replicas)].Do(http.MethodPost, "/v1/tables/items/refresh", "").Is(http.StatusOK)
		}
		if !flushFirst {
			jitter()
			f.redis.Do(f.t, "FLUSHALL")
		}
		for range flushes - 1 {
			jitter()
			f.redis.Do(f.t, "FLUSHALL")
		}
		f.catchUp(nil)
	}
	for i, r := range f.servers {
		if falls := r.falls.Load(); falls > 0 {
			f.t.Errorf("replica %d went back %d times", i, falls)
		}
	}
	return slowest
}
