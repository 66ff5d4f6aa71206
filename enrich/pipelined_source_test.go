package enrich

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/row"
)

// A lentSource lets its test emit for it.
type lentSource chan func(connector.Events) error

func (s lentSource) Close() error { return nil }

func (s lentSource) Run(ctx context.Context, _ *row.Schema, _ []byte, emit func(connector.Events) error) error {
	if err := emit(connector.Events{}); err != nil {
		return err
	}
	s <- emit
	<-ctx.Done()
	return nil
}

func TestAPipelinedSourceIsOneCommitAheadOfTheDisk(t *testing.T) {
	var syncs sync.RWMutex
	source := make(lentSource, 1)
	h := newHarness(t, func(h *harness) {
		h.config.Connectors["lent"] = connector.Factory{
			Declare: declaring(connector.Traits{Source: true}),
			Open:    func(connector.Definition) (connector.Table, error) { return connector.Table{Source: source}, nil },
		}
		h.faults = errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData {
				syncs.RLock()
				defer syncs.RUnlock()
			}
			return nil
		})
	})
	h.sql("CREATE TABLE t (id INT) WITH ('connector' = 'lent'); CREATE VIEW v AS SELECT COUNT(*) AS n FROM t")
	emit := <-source
	oneRow := func(pipelined bool) connector.Events {
		return connector.Events{Rows: &row.Batch{Width: 1, Values: []row.Value{row.Int(1)}, Weights: []int64{1}}, Pipelined: pipelined}
	}
	for what, second := range map[string]connector.Events{"pipelined": oneRow(true), "plain": oneRow(false), "empty": {}} {
		h.must(emit(connector.Events{}))
		syncs.Lock()
		h.must(emit(oneRow(true)))
		returned := make(chan error, 1)
		go func() { returned <- emit(second) }()
		time.Sleep(30 * time.Millisecond)
		if len(returned) > 0 {
			t.Errorf("the next emit, which is %s, returned before the last was on disk", what)
		}
		syncs.Unlock()
		h.must(<-returned)
	}
	h.equal("the count", h.selected("SELECT n FROM v"), []string{"5"})
}
