package commit

import (
	"context"
	"errors"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/operator"
)

// RunAlone durably commits what a query does with no input, and what that does downstream.
func (db *DB) RunAlone(ctx context.Context, id uint64, run func(flow *Flow, q *catalog.Relation)) error {
	return db.Commit(ctx, id, Appending, func(tx *Tx, flow *Flow) { flow.runAlone(tx, id, run) })
}

func (flow *Flow) runAlone(tx *Tx, id uint64, run func(flow *Flow, q *catalog.Relation)) {
	if q := tx.Catalog.ByID[id]; q.Program != nil {
		run(flow, q)
	}
	flow.Expiring, flow.Phase = false, operator.Live
	if len(flow.Changed) > 0 {
		runsElsewhere := func(r *catalog.Relation) bool {
			return r.Program == nil || slices.Contains(tx.Catalog.AfterFailures, r)
		}
		flow.FinishWith(tx, slices.DeleteFunc(slices.Clone(flow.DB.PipelineOf(id).Members), runsElsewhere))
	}
}

// Commit durably commits work that brings in no rows, on a relation's pipeline. It does nothing if there is no such relation.
func (db *DB) Commit(ctx context.Context, id uint64, access Access, work func(*Tx, *Flow)) error {
	flow := db.NewFlow()
	defer flow.Close()
	flow.Limit(0)
	flow.MayOverfill() // nobody could be refused in its place
	_, err := flow.commit(ctx, id, access, func(tx *Tx) { work(tx, flow) })
	if errors.Is(err, ErrRedefined) {
		return nil
	}
	return err
}

// commit takes the gates, runs a transaction, and waits until that is durable.
func (flow *Flow) commit(ctx context.Context, id uint64, access Access, work func(*Tx)) (uint64, error) {
	hold, err := flow.DB.Enter(ctx, id, access)
	if err != nil {
		return 0, err
	}
	seq, err := func() (uint64, error) {
		defer hold.Release()
		return flow.Transact(ctx, hold, work)
	}()
	flow.DB.Journal.Await(seq)
	return seq, err
}
