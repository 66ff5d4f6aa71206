package soak

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

// BenchmarkTenTimesTheSize reports how many times longer a request takes when one of its sizes is ten times the usual.
func BenchmarkTenTimesTheSize(b *testing.B) {
	const events, sql = "/v1/tables/t/events", "/v1/sql"
	s := newServer(b)
	s.api().SQL("CREATE TABLE t (id INT, note STRING); CREATE TABLE n (id INT)")
	s.api().Post("n", list(`{"id":%d}`, "\n", 1000)).Is(http.StatusOK)
	nested := func(open, end string, depth int) string {
		return strings.Repeat(open, depth) + "1" + strings.Repeat(end, depth)
	}
	for _, c := range []struct {
		name, path string
		usual      int
		body       func(size int) string
	}{
		{"events", events, 5000, func(n int) string { return list(`{"id":%d}`, "\n", n) }},
		{"events of a bulk load", events, 200_000, func(n int) string { return list(`{"id":%d}`, "\n", n) }},
		{"line", events, 1_000_000, func(n int) string { return `{"note":"` + strings.Repeat("x", n) + `"}` }},
		{"JSON nesting", events, 12, func(n int) string { return strings.Repeat(`{"id":1,"x":`+nested("[", "]", n)+"}\n", 20_000) }},
		{"SQL nesting", sql, 9, func(n int) string {
			return "SELECT " + strings.Repeat(nested("(id+", ")", n)+",", 200) + "id FROM n WHERE id = 0"
		}},
		{"SQL chain", sql, 400, func(n int) string { return "SELECT * FROM n WHERE " + list("id = -%d", " OR ", n) }},
		{"columns", sql, 400, func(n int) string {
			return "CREATE TABLE wide (" + list("c%d INT", ",", n) + "); CREATE VIEW copied AS SELECT * FROM wide; DROP VIEW copied; DROP TABLE wide"
		}},
		{"rows of a SELECT", sql, 10, func(n int) string {
			return fmt.Sprintf("SELECT a.id, b.id FROM n a CROSS JOIN (SELECT id FROM n WHERE id < %d) b", n)
		}},
	} {
		median := func(b *testing.B, size int) float64 {
			body, seconds := c.body(size), make([]float64, 5)
			for i := range seconds {
				began := time.Now()
				if status, reply := s.try(c.path, body, ""); status != http.StatusOK {
					b.Fatalf("%d %.300s", status, reply)
				}
				seconds[i] = time.Since(began).Seconds()
			}
			slices.Sort(seconds)
			return seconds[len(seconds)/2]
		}
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(median(b, 10*c.usual)/median(b, c.usual), "times")
			}
		})
	}
}

// BenchmarkTenTimesTheSubscribers does the same for the time until every subscriber has 20 posts.
func BenchmarkTenTimesTheSubscribers(b *testing.B) {
	seconds := func(subscribers int) float64 {
		s := newServer(b)
		s.api().SQL("CREATE TABLE t (id INT)")
		followers, want := make([]*follower, subscribers), bag{}
		for i := range followers {
			followers[i] = s.follow("tables/t")
		}
		for id := range 500 {
			want.add(fmt.Sprintf(`{"id":%d}`, id), 20)
		}
		began := time.Now()
		for range 20 {
			s.api().Post("t", list(`{"id":%d}`, "\n", 500)).Is(http.StatusOK)
		}
		s.expect("tables/t", want, followers...)
		return time.Since(began).Seconds()
	}
	for b.Loop() {
		b.ReportMetric(seconds(200)/seconds(20), "times")
	}
}
