package enrich

import (
	"slices"
	"testing"

	"github.com/joinery/joinery/ingest/datagen"
	"github.com/joinery/joinery/internal/apitest"
)

func TestWindowsOpenAgainWhenASourceThatHasEndedIsExtended(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.config.Connectors["datagen"] = datagen.Factory })
	h.sql(`CREATE TABLE e (s BIGINT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts)
			WITH ('connector' = 'datagen', 'fields.s.kind' = 'sequence', 'fields.s.start' = '0', 'fields.s.end' = '14');
		CREATE VIEW v AS SELECT MIN(s), COUNT(*) FROM e GROUP BY TUMBLE(ts, INTERVAL '10' SECOND)`)
	await := func(rows ...string) {
		apitest.Eventually(t, "the last window is closed", func() bool { return slices.Equal(h.rows("v", 10), rows) })
	}
	await("0 | 10", "10 | 5")
	h.sql(`ALTER TABLE e SET ('fields.s.end' = '22')`)
	await("0 | 10", "10 | 10", "20 | 3")
}

func TestASinkWithNothingForItsNewDestinationIsNotBehind(t *testing.T) {
	h := newHarness(t)
	h.sql(`CREATE TABLE users (id INT PRIMARY KEY); CREATE TABLE out (id INT PRIMARY KEY) WITH ('connector' = 'topic');
		INSERT INTO out SELECT * FROM users`)
	h.must(h.post(Post{Table: "users"}, `{"id": 1}`))
	h.must(h.post(Post{Table: "users", Delete: true}, `{"id": 1}`))
	h.sql(`ALTER TABLE out SET ('topic' = 'other')`)
	h.drainSinks()
	if lag := h.info(KindSink, "out").Status.Lag; lag != 0 {
		t.Errorf("the lag is %d", lag)
	}
}
