package enrich

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/row"
)

type changeID struct {
	seq   uint64
	index int
}

// A destination can be emptied behind its sink's back. It folds its changes as a consumer that drops repeats does.
type destination struct {
	mu         sync.Mutex
	generation byte
	down       bool
	rows       map[string]int
	last       changeID
	wake       chan struct{}
	// faults lists the retractions of rows that it did not have.
	faults []string
}

func (d *destination) empty() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.generation++
	d.rows, d.last = map[string]int{}, changeID{}
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

func (d *destination) setDown(down bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.down = down
}

func (d *destination) held() (rows []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, text := range slices.Sorted(maps.Keys(d.rows)) {
		rows = append(rows, slices.Repeat([]string{text}, d.rows[text])...)
	}
	return append(rows, d.faults...)
}

type emptiedSink struct {
	*destination
	mode  changelog.Mode
	state connector.SinkState
	known []byte
}

func (s *emptiedSink) Close() error          { return nil }
func (s *emptiedSink) Wake() <-chan struct{} { return s.wake }
func (s *emptiedSink) Restore(state connector.SinkState) {
	s.state, s.known = state, state.Destination.Saved
}

func (s *emptiedSink) Write(_ context.Context, schema *row.Schema, changes []changelog.Change) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		return 0, errors.New("the destination is down")
	}
	replaced := s.known != nil && s.known[0] != s.generation
	s.known = []byte{s.generation}
	if replaced {
		return 0, connector.ErrEmptied
	}
	if !slices.Equal(s.known, s.state.Destination.Saved) {
		if err := s.state.Destination.Save(s.known); err != nil {
			return 0, err
		}
		s.state.Destination.Saved = s.known
	}
	for _, c := range changes {
		if c.Seq > s.last.seq || (c.Seq == s.last.seq && c.Index > s.last.index) {
			s.last = changeID{c.Seq, c.Index}
			s.fold(c.Op, printRow(schema.Columns, c.Row))
		}
	}
	return len(changes), nil
}

// fold takes the first column for an upsert's key.
func (s *emptiedSink) fold(op changelog.Op, text string) {
	if s.mode == changelog.Upsert {
		key, _, _ := strings.Cut(text, "|")
		maps.DeleteFunc(s.rows, func(held string, _ int) bool { return strings.HasPrefix(held, key+"|") })
	}
	switch {
	case !op.Retracts():
		s.rows[text]++
	case s.rows[text] > 0:
		s.rows[text]--
	case s.mode != changelog.Upsert:
		s.faults = append(s.faults, op.String()+" "+text)
	}
}

// newEmptiedHarness has a sink of the given mode, to which the view source is written.
func newEmptiedHarness(t *testing.T, mode changelog.Mode, query string) (*harness, *destination) {
	d := &destination{rows: map[string]int{}, wake: make(chan struct{}, 1)}
	h := newHarness(t, func(h *harness) {
		h.config.Connectors["emptied"] = connector.Factory{
			Declare: func(connector.Definition) connector.Traits {
				return connector.Traits{Sink: true, Kafka: true, SinkMode: mode}
			},
			Open: func(connector.Definition) (connector.Table, error) {
				return connector.Table{Sink: &emptiedSink{destination: d, mode: mode}}, nil
			},
		}
	})
	key := map[changelog.Mode]string{changelog.Upsert: ", PRIMARY KEY (k) NOT ENFORCED"}[mode]
	h.sql(`CREATE TABLE events (k INT, n BIGINT) WITH ('retention' = '1 d');
		CREATE VIEW source AS ` + query + `;
		CREATE TABLE target (k INT, n BIGINT` + key + `) WITH ('connector' = 'emptied');
		INSERT INTO target SELECT * FROM source`)
	return h, d
}

func (h *harness) awaitRows(d *destination, want []string) {
	h.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !slices.Equal(d.held(), want) && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	h.equal("the destination", d.held(), want)
}

func TestAnEmptiedDestinationComesToEqualItsQuery(t *testing.T) {
	const totals = "SELECT k, SUM(n) AS n FROM events GROUP BY k HAVING SUM(n) % 3 <> 0"
	for mode, query := range map[changelog.Mode]string{changelog.Upsert: totals, changelog.Retract: totals, changelog.Append: "SELECT * FROM events"} {
		for seed := range uint64(seeds(4)) {
			t.Run(fmt.Sprint(mode, "/", seed), func(t *testing.T) {
				t.Parallel()
				h, d := newEmptiedHarness(t, mode, query)
				random := rand.New(rand.NewPCG(seed, 0))
				for range 100 {
					switch random.IntN(16) {
					case 0, 1:
						d.empty()
					case 2:
						d.setDown(true)
						h.crash(random.IntN(100), seed)
						d.setDown(false)
					case 3:
						h.trim(false)
					case 4:
						h.awaitRows(d, h.rows("source", 100))
					default:
						h.must(h.post(Post{Table: "events"}, fmt.Sprintf(`{"k": %d, "n": %d}`, random.IntN(6), random.IntN(100))))
					}
				}
				h.awaitRows(d, h.rows("source", 100))
			})
		}
	}
}

func TestRowsThatCannotBeSentAgainAreNoted(t *testing.T) {
	h, d := newEmptiedHarness(t, changelog.Append, "SELECT * FROM events")
	expectNote := func(part string) {
		t.Helper()
		isNote := func(text string) bool { return strings.HasPrefix(text, "target |") && strings.Contains(text, part) }
		h.eventually("a note says "+part, func() bool { return slices.ContainsFunc(h.rows(errorsTable, 100), isNote) })
	}
	h.must(h.post(Post{Table: "events"}, strings.Repeat(`{"k": 1, "n": 1}`+"\n", 2000)))
	h.delivered("target")
	h.rotateLog()
	h.checkpoint()
	h.trim(false)
	d.empty()
	h.awaitRows(d, slices.Repeat([]string{"1 | 1"}, 2000))
	expectNote("since 2024-01-31T08:00:00Z again, which are all")

	h.pass(48 * time.Hour)
	h.must(h.post(Post{Table: "events"}, `{"k": 2, "n": 2}`))
	h.delivered("target")
	h.trim(false)
	d.empty()
	h.awaitRows(d, []string{"2 | 2"})
	expectNote("since 2024-02-02T08:00:00Z again; earlier ones are no longer retained")
	if n := h.info(KindSink, "target").Status.FailedRows; n != 1 {
		t.Errorf("%d losses were counted", n)
	}
}

func TestASinkThatIsDroppedLeavesNoState(t *testing.T) {
	h, d := newEmptiedHarness(t, changelog.Append, "SELECT * FROM events")
	h.must(h.post(Post{Table: "events"}, `{"k": 1, "n": 1}`))
	h.awaitRows(d, []string{"1 | 1"})
	h.restart()
	if !h.hasSinkState("target") {
		t.Fatal("a restart lost the state")
	}
	h.sql("DROP TABLE target")
	h.restart()
	if h.hasSinkState("target") {
		t.Error("the state outlasted its sink")
	}
}
