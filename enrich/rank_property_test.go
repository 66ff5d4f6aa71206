package enrich

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// Long texts make deep trees of few rows, which grow and are emptied again.
func TestTopNOverLargePartitions(t *testing.T) {
	rng, h := rand.New(rand.NewPCG(3, 4)), newHarness(t)
	h.sql(`CREATE TABLE t (id INT PRIMARY KEY, score DOUBLE, name STRING);
		CREATE VIEW v AS SELECT id, n FROM (SELECT *, ROW_NUMBER() OVER (ORDER BY score DESC, name, id) AS n FROM t) WHERE n <= 40`)
	type player struct {
		id    int
		score float64
		name  string
	}
	held := map[int]player{}
	ranked := func() []player {
		return slices.SortedFunc(maps.Values(held), func(a, b player) int {
			return cmp.Or(cmp.Compare(b.score, a.score), strings.Compare(a.name, b.name), a.id-b.id)
		})
	}
	for round := 0; round < 20 || len(held) > 0; round++ {
		var posted, deleted []string
		for i := 0; i < 100 && round < 20; i++ {
			p := player{rng.IntN(1500), float64(rng.IntN(21)-10) / 4, strings.Repeat("ab"[rng.IntN(2):], rng.IntN(120))}
			held[p.id], posted = p, append(posted, fmt.Sprintf(`{"id": %d, "score": %g, "name": %q}`, p.id, p.score, p.name))
		}
		for _, p := range ranked()[:min(len(held), 10+round*3)] {
			delete(held, p.id)
			deleted = append(deleted, fmt.Sprintf(`{"id": %d}`, p.id))
		}
		h.must(h.post(Post{Table: "t"}, strings.Join(posted, "\n")))
		h.must(h.post(Post{Table: "t", Delete: true}, strings.Join(deleted, "\n")))
		var want []string
		for i, p := range ranked()[:min(len(held), 40)] {
			want = append(want, fmt.Sprintf("%d | %d", p.id, i+1))
		}
		slices.Sort(want)
		h.equal("rows", h.rows("v", 7), want)
		h.equal("the fold", h.follow("v").rows(), want)
	}
	if entries := h.stateEntries("v"); entries != 1 {
		t.Errorf("%d entries of state are left, and not just the count of nodes", entries)
	}
}
