package enrich

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/row"
)

// A watchedLookup is a memoryLookup that calls a function at the start of each Find.
type watchedLookup struct {
	memoryLookup
	onFind *func()
}

func (l watchedLookup) Index(schema *row.Schema, columns []int) (connector.Index, error) {
	return watchedLookup{memoryLookup{l.memoryDimension, schema, columns}, l.onFind}, nil
}

func (l watchedLookup) Find(ctx context.Context, request connector.Request, found func(int, []byte)) error {
	(*l.onFind)()
	return l.memoryLookup.Find(ctx, request, found)
}

// newLookupHarness has the remote table staff, in which each of 1 to 5 has the next as its boss.
func newLookupHarness(t *testing.T, onFind *func()) *harness {
	h := newHarness(t, func(h *harness) {
		h.config.Connectors["watched"] = connector.Factory{
			Declare: declaring(connector.Traits{Lookup: true}),
			Open: func(def connector.Definition) (connector.Table, error) {
				return connector.Table{Lookup: watchedLookup{memoryLookup{memoryDimension: &memoryDimension{h: h, def: def}}, onFind}}, nil
			},
		}
	})
	h.setSource("staff", `{"id":1,"boss":2} {"id":2,"boss":3} {"id":3,"boss":4} {"id":4,"boss":5} {"id":5,"boss":6}`)
	h.sql(`CREATE TABLE staff (id INT PRIMARY KEY, boss INT) WITH ('connector' = 'watched');
		CREATE TABLE pushed (id INT PRIMARY KEY, n INT); CREATE TABLE clicks (id INT)`)
	return h
}

func TestAChainOfLookupsWaitsWithNoLockHeld(t *testing.T) {
	const view = `CREATE VIEW v AS SELECT e.boss, COUNT(*) FROM clicks k
		JOIN staff FOR SYSTEM_TIME AS OF PROCTIME() a ON k.id = a.id JOIN staff FOR SYSTEM_TIME AS OF PROCTIME() b ON a.boss = b.id
		JOIN staff FOR SYSTEM_TIME AS OF PROCTIME() c ON b.boss = c.id JOIN staff FOR SYSTEM_TIME AS OF PROCTIME() d ON c.boss = d.id
		JOIN staff FOR SYSTEM_TIME AS OF PROCTIME() e ON d.boss = e.id GROUP BY e.boss`
	for name, viewFirst := range map[string]bool{"post": true, "backfill": false} {
		t.Run(name, func(t *testing.T) {
			var onFind func()
			h := newLookupHarness(t, &onFind)
			// A post to a keyed table needs the lock for itself.
			onFind = func() {
				posted := make(chan error, 1)
				go func() { posted <- h.post(Post{Table: "pushed"}, `{"id": 1}`) }()
				select {
				case err := <-posted:
					h.must(err)
				case <-time.After(10 * time.Second):
					t.Error("a lookup holds up a post to another table")
				}
			}
			if viewFirst {
				h.sql(view)
			}
			h.must(h.post(Post{Table: "clicks"}, `{"id": 1} {"id": 1} {"id": 9}`))
			if !viewFirst {
				h.sql(view)
			}
			if got := h.rows("v", 10); !slices.Equal(got, []string{"6 | 2"}) || len(h.asked) != 5 {
				t.Errorf("got %q after asking %q", got, h.asked)
			}
			info, err := h.Info(KindTable, "staff")
			if err != nil || info.Status.LookupHits != 10 || info.Status.LookupMisses != 1 {
				t.Errorf("counted %d hits and %d misses, want 10 and 1 (%v)", info.Status.LookupHits, info.Status.LookupMisses, err)
			}
		})
	}
}

func TestALookupWhoseKeyDiffersInEveryRunIsAnswered(t *testing.T) {
	onFind := func() {}
	h := newLookupHarness(t, &onFind)
	h.must(h.post(Post{Table: "clicks"}, `{"id": 1}`))
	h.sql(`CREATE VIEW v AS SELECT k.id, s.boss FROM (SELECT id, 10 + RAND_INTEGER(2000000000) AS r FROM clicks) k
		LEFT JOIN staff FOR SYSTEM_TIME AS OF PROCTIME() s ON k.r = s.id`)
	h.must(h.post(Post{Table: "clicks"}, `{"id": 2}`))
	if got := h.rows("v", 10); !slices.Equal(got, []string{"1 | NULL", "2 | NULL"}) {
		t.Errorf("got %q", got)
	}
}
