// Package replicas measures three joinery processes that share a table through Redis.
package replicas

import (
	"math/rand/v2"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/testservices"
)

func TestMain(m *testing.M) { testservices.Main(m) }

func TestReplicasShareScansAndNeverGoBack(t *testing.T) {
	f := startFleet(t, 100*time.Millisecond)
	// Unshared, there would be three. A busy machine makes for fewer, or for the odd takeover.
	if scans := f.scansPerInterval(15); scans == 0 || scans > 2 {
		t.Errorf("MariaDB served %.2f scans an interval", scans)
	}
	f.disturb(3, rand.New(rand.NewPCG(1, 2)))
}

func BenchmarkReplicas(b *testing.B) {
	for b.Loop() {
		f := startFleet(b, 200*time.Millisecond)
		b.ReportMetric(f.scansPerInterval(25), "scans/interval")
		slowest := f.disturb(20, rand.New(rand.NewPCG(3, 4)))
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

func (f *fleet) scansPerInterval(intervals int) float64 {
	f.catchUp(nil)
	f.awaitScanner()
	before, start := f.scans(), time.Now()
	time.Sleep(time.Duration(intervals) * f.interval)
	return (f.scans() - before) / (float64(time.Since(start)) / float64(f.interval))
}

// disturb pauses the scanner until another has its lease, and flushes Redis, in each round. It returns the longest
// that the others took to show a version written after the pause began.
func (f *fleet) disturb(rounds int, random *rand.Rand) (slowest time.Duration) {
	jitter := func() { time.Sleep(time.Duration(random.Int64N(int64(f.interval)))) }
	for range rounds {
		scanner := f.awaitScanner()
		jitter()
		must(f.t, scanner.process.Signal(syscall.SIGSTOP))
		start, flushFirst := time.Now(), random.IntN(2) == 0
		f.catchUp(scanner)
		slowest = max(slowest, time.Since(start))
		if jitter(); flushFirst {
			f.redis.Do(f.t, "FLUSHALL")
		}
		must(f.t, scanner.process.Signal(syscall.SIGCONT))
		if random.IntN(2) == 0 {
			f.servers[random.IntN(replicas)].Do(http.MethodPost, "/v1/tables/items/refresh", "").Is(http.StatusOK)
		}
		if !flushFirst {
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
