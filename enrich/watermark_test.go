package enrich

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// partitionModel is the rules for a partitioned table's watermark, applied one event at a time.
type partitionModel struct {
	marks   map[string]int
	silence map[string]time.Duration
	mark    int
}

func (m *partitionModel) combine() {
	lowest, highest := math.MaxInt, math.MinInt
	for name, mark := range m.marks {
		highest = max(highest, mark)
		if m.silence[name] < time.Minute {
			lowest = min(lowest, mark)
		}
	}
	m.mark = max(m.mark, min(lowest, highest))
}

// listen passes time for every partition but those that are heard.
func (m *partitionModel) listen(d time.Duration, heard []string) {
	for name := range m.marks {
		m.silence[name] += d
	}
	for _, name := range heard {
		m.silence[name] = 0
	}
}

const timedTable = "(k INT, v INT, ms BIGINT, punctual BOOLEAN, ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts - INTERVAL '0.3' SECOND)"

// Every operator must follow the slowest partition that is not idle, in a view that came before its events and in one that came after.
func TestPartitionedTimeAgainstNaiveEvaluation(t *testing.T) {
	const future = 4_000_000_000_000
	for seed := range uint64(seeds(8)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			rng, b, queries := rand.New(rand.NewPCG(seed, 2)), new(brokers), timedQueries()
			queries = queries[:len(queries)-1] // that of the temporal join knows nothing of the future
			h := newHarness(t, b.connect)
			h.sql("CREATE TABLE e " + timedTable + " WITH ('connector' = 'partitioned')")
			for i, q := range queries {
				h.sql(fmt.Sprintf("CREATE VIEW v%d AS %s", i, q.sql))
			}
			source, clocks := b.source("e"), map[string]int{}
			model := partitionModel{map[string]int{}, map[string]time.Duration{}, math.MinInt}
			var events []timedEvent
			for round := range 24 {
				read := partitionedRead{listened: time.Duration(rng.IntN(3)) * 20 * time.Second}
				if round < 2 || round == 12 {
					name := fmt.Sprint("p", 20-round)
					model.marks[name], clocks[name] = math.MinInt, 10_000+rng.IntN(3000)
					source.names, read.busy = slices.Sorted(maps.Keys(model.marks)), []string{name}
				}
				heard, speakers := slices.Clone(read.busy), source.names[rng.IntN(len(source.names)):]
				var batch []timedEvent
				var from []string
				for range rng.IntN(4) * rng.IntN(8) {
					name := speakers[rng.IntN(len(speakers))]
					clocks[name] += 100 * rng.IntN(8)
					e := timedEvent{k: rng.IntN(3), v: rng.IntN(6), ms: clocks[name] - 100*rng.IntN(3)*rng.IntN(8)}
					if rng.IntN(20) == 0 {
						e.ms += future
					} else {
						heard = append(heard, name)
					}
					batch, from = append(batch, e), append(from, name)
				}
				model.listen(read.listened, heard)
				for i, e := range batch {
					e.mark = model.mark
					events = append(events, e)
					read.records = append(read.records, fmt.Sprintf(`%s {"k": %d, "v": %d, "ms": %d, "punctual": %t}`, from[i], e.k, e.v, e.ms, e.ms > e.mark))
					if e.ms < future {
						model.marks[from[i]] = max(model.marks[from[i]], e.ms-timeDelay)
					}
					model.combine()
				}
				model.combine()
				h.must(source.read(read))
				if rng.IntN(6) == 0 {
					h.crash(0, 0)
					model.listen(0, source.names)
					h.must(source.read(partitionedRead{busy: source.names}))
				}
				for i, q := range queries {
					h.equal(q.sql, h.rows(fmt.Sprint("v", i), 50), slices.Sorted(slices.Values(q.judge(events, model.mark))))
				}
			}
			for i, q := range queries {
				h.checkReplay(q.sql, fmt.Sprint("v", i))
			}
		})
	}
}

// A view that is created while two tables are being read has part of their past from a snapshot, and the rest from the log.
func TestAViewCreatedMeanwhileFindsTheSameRowsLate(t *testing.T) {
	const query = "SELECT e.ms, f.ms AS other FROM e FULL JOIN f ON e.k = f.k AND f.ts BETWEEN e.ts AND e.ts + INTERVAL '1' SECOND"
	rng, b := rand.New(rand.NewPCG(1, 3)), new(brokers)
	h := newHarness(t, b.connect)
	for _, table := range []string{"e", "f"} {
		h.sql("CREATE TABLE " + table + timedTable + " WITH ('connector' = 'partitioned')")
		b.source(table).names = []string{"a", "b"}
	}
	h.sql("CREATE VIEW always AS " + query)
	produced := make(chan error, 1)
	go func() {
		var err error
		for round := 0; round < 200 && err == nil; round++ {
			read := partitionedRead{listened: time.Duration(rng.IntN(3)) * 30 * time.Second}
			events := rng.IntN(4)
			if round%70 == 0 {
				events = 1100 // a replay splits these into batches
			}
			for range events {
				read.records = append(read.records, fmt.Sprintf(`%c {"k": %d, "ms": %d}`, 'a'+rng.IntN(2), rng.IntN(1+events), round*400+rng.IntN(3000)))
			}
			err = b.source([]string{"e", "f"}[rng.IntN(2)]).read(read)
		}
		produced <- err
	}()
	views := 0
	for ; views < 10 && (views == 0 || len(produced) == 0); views++ {
		h.sql(fmt.Sprintf("CREATE VIEW v%d AS %s", views, query))
	}
	h.must(<-produced)
	for i := range views {
		h.equal(fmt.Sprint("view ", i), h.rows(fmt.Sprint("v", i), 1000), h.rows("always", 1000))
	}
	if h.reader("always").Info().Status.LateRows == 0 {
		t.Error("no row was late, so the order of the replay was not tried")
	}
}

func TestAQuietSourceWritesOnlyWhenAPartitionBecomesIdle(t *testing.T) {
	b := new(brokers)
	h, source := newHarness(t, b.connect), b.source("e")
	h.sql("CREATE TABLE e " + timedTable + " WITH ('connector' = 'partitioned'); CREATE VIEW v AS SELECT ts FROM e ORDER BY ts")
	source.names = []string{"a", "b"}
	h.must(source.read(partitionedRead{records: []string{`a {"ms": 1000}`, `a {"ms": 2000}`}}))
	before := h.Stats().Seq
	for range 200 {
		h.must(source.read(partitionedRead{listened: time.Second}))
	}
	if written := h.Stats().Seq - before; written != 1 {
		t.Errorf("%d transactions were written, want only that in which both became idle", written)
	}
}

func TestProgressIsKeptAsLongAsItsEventsAndNoLonger(t *testing.T) {
	b := new(brokers)
	h, source := newHarness(t, b.connect), b.source("e")
	h.sql("CREATE TABLE e " + timedTable + " WITH ('connector' = 'partitioned'); CREATE VIEW v AS SELECT ts FROM e ORDER BY ts")
	source.names = []string{"a", "b"}
	for i := range 100 {
		h.must(source.read(partitionedRead{records: []string{fmt.Sprintf(`%c {"ms": %d}`, 'a'+i%2, 1000*i+i%2*50_000)}}))
	}
	id := h.relationID("e")
	trimAfter := func(d time.Duration) {
		h.pass(d)
		h.checkpoint()
		h.trim(true)
	}
	trimAfter(6 * 24 * time.Hour)
	h.checkReplay("within the retention", "v")
	trimAfter(2 * 24 * time.Hour)
	if bytes := h.progressBytes(id); bytes > 0 {
		t.Errorf("%d bytes of progress outlive the events", bytes)
	}
	h.sql("DROP VIEW v; DROP TABLE e")
	if names := h.storedPartitions(id); names != nil {
		t.Errorf("the partitions %q outlive their table", names)
	}
}

// Older versions let any event move a watermark, and stored only its first 16 bytes.
func TestAWatermarkStoredInTheFutureIsTakenBack(t *testing.T) {
	h := newHarness(t)
	h.sql(`CREATE TABLE e (s BIGINT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts) WITH ('scan.watermark.max-ahead' = '36500 d');
		CREATE VIEW windows AS SELECT MIN(s) AS s, COUNT(*) AS n
			FROM TABLE(HOP(TABLE e, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '10' SECOND)) GROUP BY window_start, window_end;
		CREATE VIEW sorted AS SELECT s, ts FROM e ORDER BY ts;
		CREATE VIEW recent AS SELECT s, COUNT(*) OVER (ORDER BY ts RANGE INTERVAL '5' SECOND PRECEDING) AS n FROM e`)
	post := func(seconds ...int) {
		for _, s := range seconds {
			h.must(h.post(Post{Table: "e"}, fmt.Sprintf(`{"s": %d}`, s)))
		}
	}
	post(1, 4_000_000_000, 25)
	h.sql("ALTER TABLE e RESET ('scan.watermark.max-ahead')")
	h.storeShortWatermarks()
	h.restart()
	post(2, 41)
	h.crash(0, 0)
	post(42, 60)
	// The slice of 25 was waiting for the watermark's next move, so it is not lost.
	h.equal("windows", h.rows("windows", 10), []string{"1 | 1", "1 | 1", "25 | 1", "25 | 1", "41 | 2", "41 | 2"})
	h.equal("recent", h.rows("recent", 10), []string{"1 | 1", "4000000000 | 1", "41 | 1", "42 | 2", "60 | 1"})
	if sorted := h.rows("sorted", 10); len(sorted) != 5 {
		t.Errorf("sorted has %q, want all but the late 25 and 2", sorted)
	}
}
