package cost

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/joinery/joinery/enrich"
)

// BenchmarkPipelines sends the same posts from two clients, to one pipeline and then to two. Most of their work is a
// join, which holds its pipeline. So with two free cores, independent commits read near 2.
func BenchmarkPipelines(b *testing.B) {
	measure := func(pipelines int) time.Duration {
		e := open(b)
		for p := range pipelines {
			e.sql(strings.ReplaceAll(`CREATE TABLE s# (k INT); CREATE TABLE t# (id INT PRIMARY KEY, k INT);
				CREATE VIEW v# AS SELECT SUM(id) FROM s# JOIN t# ON s#.k = t#.k`, "#", fmt.Sprint(p)))
			e.fill(fmt.Sprint("t", p), 1000, func(i int) string { return fmt.Sprintf(`{"id": %d, "k": 1}`, i) })
		}
		var clients errgroup.Group
		began := time.Now()
		for c := range 2 {
			clients.Go(func() (err error) {
				for n := 0; n < 40 && err == nil; n++ {
					err = e.tryPost(enrich.Post{Table: fmt.Sprint("s", c%pipelines)}, strings.Repeat(`{"k": 1}`+"\n", 500))
				}
				return err
			})
		}
		e.must(clients.Wait())
		return time.Since(began)
	}
	for b.Loop() {
		b.ReportMetric(measure(1).Seconds()/measure(2).Seconds(), "×speed")
	}
	b.ReportMetric(0, "ns/op")
}
