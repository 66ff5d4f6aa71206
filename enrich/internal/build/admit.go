package build

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/internal/admission"
)

// A query that finds its rows by key needs no admission, until it has run for quickTime or given quickBytes.
const (
	quickTime  = 20 * time.Millisecond
	quickBytes = 1 << 20
)

// selectAdmission makes a one-off query queue, and take turns, with the other scans.
type selectAdmission struct {
	pool *admission.Pool
	ctx  context.Context
	name string
	// waitsOnNetwork says that the query has no use for a core most of the time.
	waitsOnNetwork bool

	began    time.Time
	unkept   int64 // the result's bytes from before it was admitted
	admitted bool
	scan     *admission.Scan
	err      error
}

// admitSelect waits until a one-off query may run, and gives a draft that is Selecting its snapshot. A trusted query always
// may. The caller must end d.selecting, even after an error.
func (d *Draft) admitSelect(query *catalog.Relation, trusted bool) error {
	a := &selectAdmission{pool: d.db.Readers, ctx: d.Context, began: time.Now(), admitted: trusted}
	d.selecting = a
	for _, input := range slices.Backward(query.Inputs) {
		a.name, a.waitsOnNetwork = input.Name, a.waitsOnNetwork || input.Kind == catalog.Remote
	}
	paths := maps.Clone(d.paths)
	take := func() (bytes int64, err error) {
		if d.purpose == Selecting {
			err = d.pinInputs(query)
		}
		return read.KeptInMemory(d.views), err
	}
	drop := func() {
		if d.purpose == Selecting { // any other has one snapshot for its whole script
			d.views.Close()
			d.paths = maps.Clone(paths)
			d.db.RequestCheckpoint()
		}
	}
	isScanned := func(input *catalog.Relation) bool { return d.paths[input.ID] == nil }
	if !slices.ContainsFunc(query.Inputs, isScanned) {
		_, err := take()
		isListed := func(input *catalog.Relation) bool { return !d.paths[input.ID].Fetched }
		if err != nil || d.purpose != Selecting || !slices.ContainsFunc(query.Inputs, isListed) {
			return err
		}
		d.views.Close() // a key has many rows, and a snapshot must not be held in the queue
		d.paths = maps.Clone(paths)
	}
	if !a.begin() {
		return a.err
	}
	return a.scan.Snapshot(a.ctx, take, drop)
}

func (a *selectAdmission) begin() bool {
	if !a.admitted {
		a.admitted = true
		a.scan, a.err = a.pool.Begin(a.ctx, a.name)
	}
	if a.err == nil {
		a.err = a.scan.Keep(a.ctx, a.unkept)
		a.unkept = 0
	}
	return a.err == nil
}

// mayGoOn is called between the query's steps. It waits for the query's next turn.
func (a *selectAdmission) mayGoOn() bool {
	if !a.admitted && time.Since(a.began) > quickTime {
		a.begin()
	}
	if a.err == nil && !a.waitsOnNetwork {
		a.err = a.scan.Work(a.ctx)
	}
	return a.err == nil
}

func (a *selectAdmission) end() { a.scan.End() }

// KeepResult counts bytes that are added to the result of the query being evaluated, or taken out of it. If it reports
// false there is no room, and Evaluate will fail.
func (d *Draft) KeepResult(bytes int64) bool {
	a := d.selecting
	a.unkept += bytes
	return !a.admitted && a.unkept <= quickBytes || a.begin()
}
