package deliver

import (
	"context"
	"fmt"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/internal/retry"
)

const (
	// droppedStateLife is how long what a sink knows of its destination outlasts it. A new sink of its name needs that
	// to shut out what the old one still has on the way.
	droppedStateLife = time.Hour
	// finishTimeout is how long a sink that is stopping may take to release what it holds at its destination.
	finishTimeout = 5 * time.Second
)

// destinationKey is where what a sink knows of its destination is stored. It goes by name, so that each definition
// of a sink takes over from the last. It is longer than any key that starts with an ID.
func destinationKey(name string) []byte { return []byte("state of " + name) }

// restoreState hands a StatefulSink its state. The caller must call finishState after the last write.
func (d *delivery) restoreState(def *catalog.Definition) {
	sink, ok := d.link.Sink.(connector.StatefulSink)
	if !ok {
		return
	}
	db := d.db
	state := connector.SinkState{
		ID: fmt.Sprintf("%s-%d", db.Folder.Origin, d.channel), Delivered: d.saved != position{}, Legacy: !def.Checkpointed,
		Progress: connector.Slot{Save: d.saveProgress}, Destination: connector.Slot{Save: d.saveDestination},
		Peers: d.peerStates,
	}
	db.Read(func(tx *commit.ReadTx) {
		state.Progress.Saved = tx.Get(catalog.CursorsMap, commit.CursorKey(d.channel, commit.CheckpointSuffix))
		state.Destination.Saved = tx.Get(catalog.CursorsMap, destinationKey(d.sink.Name))
	})
	sink.Restore(state)
}

// peerStates returns what the other sinks that write to the same destination know of it.
func (d *delivery) peerStates() (states [][]byte) {
	db := d.db
	defer db.Latch.Recover(nil)
	db.Read(func(tx *commit.ReadTx) {
		for _, r := range db.Catalog().Ordered {
			if r.Kind == catalog.Sink && r.Name != d.sink.Name && r.Link.Traits.DestinationKey == d.link.Traits.DestinationKey {
				states = append(states, tx.Get(catalog.CursorsMap, destinationKey(r.Name)))
			}
		}
	})
	return states
}

// saveProgress keeps nothing for a channel that is gone.
func (d *delivery) saveProgress(state []byte) (err error) {
	db := d.db
	defer db.Latch.Recover(&err)
	db.Journal.Await(db.Write(func(tx *commit.WriteTx) {
		if db.Catalog().HasChannel(d.channel) {
			tx.Map(catalog.CursorsMap).Put(commit.CursorKey(d.channel, commit.CheckpointSuffix), state)
		}
	}))
	return nil
}

// saveDestination refuses a delivery that has been stopped, whose successor may have read the state already.
func (d *delivery) saveDestination(state []byte) (err error) {
	db := d.db
	defer db.Latch.Recover(&err)
	seq := db.Write(func(tx *commit.WriteTx) {
		err = d.ctx.Err()
		if err == nil {
			tx.Map(catalog.CursorsMap).Put(destinationKey(d.sink.Name), state)
		}
	})
	db.Journal.Await(seq)
	return err
}

// finishState keeps trying to finish a dropped sink, because no later start would do it.
func (d *delivery) finishState() {
	sink, ok := d.link.Sink.(connector.Finisher)
	db := d.db
	finish := func() error {
		if !ok {
			return nil
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(d.ctx), finishTimeout)
		defer cancel()
		return sink.Finish(ctx)
	}
	err := finish()
	if err != nil {
		db.Logger.Warn("stopping a sink", "sink", d.sink.Name, "error", d.link.Secrets.Hide(err.Error()))
	}
	var dropped bool
	db.Write(func(tx *commit.WriteTx) {
		dropped = !db.Catalog().HasChannel(d.channel)
		if stored := tx.Map(catalog.CursorsMap); dropped && stored.Get(commit.CursorKey(d.channel, commit.CheckpointSuffix)) != nil {
			stored.Delete(commit.CursorKey(d.channel, commit.CheckpointSuffix))
		}
	})
	for err != nil && dropped && retry.Sleep(db.Context(), link.SlowestRetry) == nil {
		err = finish()
	}
}

// forgetState deletes what a sink knew of its destination once its delivery has ended, unless there is still a sink of its name.
func forgetState(db *commit.DB, name string) {
	isLeftOver := func(tx *commit.ReadTx) bool {
		r := db.Catalog().ByName[name]
		return (r == nil || r.Kind != catalog.Sink) && tx.Get(catalog.CursorsMap, destinationKey(name)) != nil
	}
	var leftOver bool
	db.Read(func(tx *commit.ReadTx) { leftOver = isLeftOver(tx) })
	if !leftOver {
		return
	}
	_ = retry.Sleep(db.Context(), droppedStateLife)
	db.Write(func(tx *commit.WriteTx) {
		if isLeftOver(&tx.ReadTx) {
			tx.Map(catalog.CursorsMap).Delete(destinationKey(name))
		}
	})
}
