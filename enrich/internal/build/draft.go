// Package build makes the state of new and changed relations aside, from a snapshot, while posts go on. It then
// catches up from the log, and publishes the next catalog in one commit.
package build

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/history"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/store"
)

// A Draft is the next catalog, with the new state that it needs. Nothing outside sees it until it is published,
// so a failure needs no undoing.
type Draft struct {
	catalog.Edit
	db      *commit.DB
	opener  *link.Opener
	Context context.Context
	// Dry marks a check, which loads and runs nothing.
	Dry bool
	// ForceRebuild allows a rebuild that loses rows.
	ForceRebuild bool
	// ConsentSpent says that a script has the setting for that, but that an earlier apply has used it up.
	ConsentSpent bool
	// Declarative marks the applying of named scripts.
	Declarative bool
	// Unattended marks the rebuilding of outdated queries at start, which must give the rows that they had.
	Unattended bool
	// UsesAll marks a script that any change to the catalog conflicts with.
	UsesAll bool
	// IsCurrent, if set, reports whether what the script has read from the engine's own maps is still there.
	IsCurrent func(*commit.ReadTx) bool
	// InsertsLater reports whether a statement that is still to come writes to a table.
	InsertsLater func(table string) bool

	// AsksForCurrentRows reports whether a statement that is still to come rebuilds a query with current rows.
	AsksForCurrentRows func(name string) bool

	purpose Purpose
	// leave lets another script begin in its place.
	leave func()
	snapshot
	// paths has those of the one-off query that is running.
	paths map[uint64]*read.Path
	past  *history.Past
	// began is when the script did, and hadEvents says that a stream may have retained events then.
	began     int64
	hadEvents bool
	// seq is how far the builds have followed the log.
	seq     uint64
	group   *store.Group
	builds  []*build
	added   []*catalog.Relation // even those that a later statement has dropped or replaced
	flow    *commit.Flow
	rebuild string // the query that a REBUILD is defining
	Refusal error  // why a remote lookup failed

	// unloaded gives, for an input that had no rows to look up, the table that the draft therefore did not load.
	unloaded map[uint64]*catalog.Relation
	// blockedBy is a table whose backlog the draft must wait for, before it starts again.
	blockedBy *catalog.Relation

	erasure erasure
	sinks   handovers
	pause
	growth

	pending
	Published bool
	notes     map[string][]string // sentences for Effects, by relation
}

// A snapshot is the published state as of one transaction.
type snapshot struct {
	pinned  uint64
	unpin   func()
	views   store.Snapshot
	cursors *store.View
	// missing has the relations that were left out, because their pipelines were in long transactions.
	missing map[uint64]bool
	Tries
	// isStale says that the script must start again.
	isStale bool
}

// Tries is what a script that starts again keeps of its earlier drafts.
type Tries struct {
	// Needed lists the relations that its snapshot must not leave out.
	Needed []uint64
	// Overtaken counts the drafts that have conflicted with another script.
	Overtaken int
}

// pending is what a draft has left for its commit, and for after that.
type pending struct {
	// mustStayEmpty lists the tables that are replaced only because they have no rows to lose.
	mustStayEmpty []*catalog.Relation
	// deferred holds VALUES for published tables, which are written after the catalog in the same commit.
	deferred []deferredRows
	// answers holds what remote tables have said about those.
	answers operator.RemoteLookups
	// dedupKeys holds those of the VALUES for tables that the draft has created.
	dedupKeys map[string]bool
	// Links lists those that the draft has opened. Any that is not started is closed at the end.
	Links []*catalog.Link
	// onEnd lists functions that are told, at the end, whether the draft was published.
	onEnd       []func(committed bool)
	AfterCommit []func(context.Context)

	// selecting admits the one-off query that is being evaluated.
	selecting *selectAdmission
}

// A Purpose says what a draft is begun for.
type Purpose uint8

// The purposes.
const (
	// Reading publishes nothing.
	Reading Purpose = iota
	// Selecting evaluates one query and does nothing else, so it takes a snapshot of only what that reads.
	Selecting
	// Writing may be published.
	Writing
)

// Begin starts a draft from the published state, and calls also in the same ReadTx. The caller must End the draft.
// Tries is that of its last draft.
func Begin(ctx context.Context, db *commit.DB, opener *link.Opener, purpose Purpose, tries Tries, also func(*commit.ReadTx)) (*Draft, error) {
	d := &Draft{db: db, opener: opener, Context: ctx, purpose: purpose}
	d.Tries = tries
	if err := d.admit(); err != nil {
		return nil, err
	}
	taken, err := db.TakeSnapshot(ctx, commit.SnapshotRequest{
		NoState: purpose == Selecting, Needed: tries.Needed, FiresTimers: purpose == Writing,
		OnMissing: func(id uint64) { commit.Abandon(d.need(id)) },
		Also: func(tx *commit.ReadTx) {
			d.cursors, d.unpin = tx.View(catalog.CursorsMap), tx.Pin()
			also(tx)
		},
	})
	if err != nil {
		d.leave()
		return nil, err
	}
	d.group, d.sinks.scratch, d.flow = db.NewGroup(), db.NewGroup(), db.NewFlow()
	d.flow.At(taken.Time)
	d.flow.Watch = d.watchSpace
	d.pinned, d.views, d.missing = taken.Seq, taken.Views, taken.Missing
	db.Journal.Await(d.pinned)
	d.seq, d.Edit = d.pinned, taken.Catalog.Edit()
	d.past = &history.Past{DB: db, Seq: d.pinned, Lineage: d.lineageOf, Reading: d.reading, Unlogged: d.unlogged}
	d.flow.Origin, d.began, d.hadEvents = d.past.Now(), d.flow.Time, db.HasEvents()
	return d, nil
}

func (d *Draft) admit() error {
	d.leave = func() {}
	if d.purpose != Writing {
		return nil
	}
	done, err := d.db.AdmitScript(d.Context, d.Overtaken >= maxConflicts)
	if err != nil {
		return err
	}
	d.db.Building.Add(1)
	d.leave = func() {
		d.db.Building.Add(-1)
		done()
	}
	return nil
}

// ErrStartAgain says that a draft needs state which its snapshot has left out, or that another script has overtaken it.
var ErrStartAgain = errors.New("the script must start again from a later snapshot")

// need notes that the script cannot do without a relation that was left out.
func (d *Draft) need(id uint64) error {
	d.Needed, d.isStale = append(d.Needed, id), true
	return ErrStartAgain
}

// Run runs all of a draft's work, any part of which may be abandoned. It returns ErrStartAgain in place of any
// outcome that came from a missing relation, and of any failure that another script may have caused.
func (d *Draft) Run(work func() error) error {
	err := commit.Abandonable(work)
	if err != nil && d.purpose == Writing && !d.Published && d.conflictsWith(d.db.Catalog()) {
		return d.conflict()
	}
	if d.isStale {
		return ErrStartAgain
	}
	return err
}

// End releases the snapshot, and all that was built but not published.
func (d *Draft) End() {
	defer d.leave()
	d.unpin()
	d.views.Close()
	d.cursors.Close()
	d.group.Discard()
	d.sinks.close()
	d.flow.Close()
	d.past.Close()
	for _, b := range d.builds {
		b.discard()
	}
	for _, tell := range d.onEnd {
		tell(d.Published)
	}
	for _, l := range d.Links {
		if !l.Started {
			link.Close(l)
		}
	}
}

// A build is a relation whose state is being made aside.
type build struct {
	relation *catalog.Relation
	// rows collects what is to be logged for it when it is published. It is nil if nothing is.
	rows *change.Set
	// versions collects every row that is written to a keyed table with a watermark.
	versions *change.Set
	// continues marks a query that takes over a published channel, so that its output until then is not used.
	continues bool
	// replaces says that the rows of the relation which it redefines are no part of its past.
	replaces bool
	// rebuilt says that this is so because of a REBUILD, of it or of something that it reads.
	rebuilt  bool
	failures commit.FailureList
	// kept, if set, says which state it inherits from the query that it redefines.
	kept *plan.Keeping
	// followers are given the changes of its query as it follows the log.
	followers []rowVisitor
	// position is how far the script has read a table's source.
	position []byte
}

func (b *build) discard() {
	for _, set := range []*change.Set{b.rows, b.versions} {
		if set != nil {
			set.Reset()
		}
	}
}

// buildOf returns a relation's build, or nil if it keeps its published state.
func (d *Draft) buildOf(r *catalog.Relation) *build {
	if i := slices.IndexFunc(d.builds, func(b *build) bool { return b.relation.ID == r.ID }); i >= 0 {
		return d.builds[i]
	}
	return nil
}

// add puts a relation in the next catalog, in the place of any with its name.
func (d *Draft) add(r *catalog.Relation, b *build) error {
	previous := d.Relations[r.Name]
	if previous == nil && !r.IsKeyIndex() && d.HasMoreThan(catalog.MaxRelations-1) {
		return errTooManyRelations
	}
	if previous != nil && (b != nil || previous.ID != r.ID) {
		d.abandon(previous)
	}
	if b != nil {
		b.relation = r
		d.builds = append(d.builds, b)
	} else if earlier := d.buildOf(r); earlier != nil {
		earlier.relation = r
	}
	d.keepExpired(r)
	noteEarlierRows(r, previous, b)
	d.Relations[r.Name], d.added = r, append(d.added, r)
	return nil
}

// abandon stops building a relation that the script has dropped or replaced.
func (d *Draft) abandon(r *catalog.Relation) {
	if b := d.buildOf(r); b != nil {
		b.discard()
		d.builds = slices.DeleteFunc(d.builds, func(other *build) bool { return other == b })
	}
}

// Attempt undoes what a failed step did to the next catalog, so that others can go on.
func (d *Draft) Attempt(step func() error) error {
	relations, builds := maps.Clone(d.Relations), slices.Clone(d.builds)
	dropped, afterCommit, onEnd := len(d.Dropped), len(d.AfterCommit), len(d.onEnd)
	err := step()
	if err != nil {
		for _, tell := range d.onEnd[onEnd:] {
			tell(false)
		}
		for _, b := range d.builds {
			if !slices.Contains(builds, b) {
				b.discard()
			}
		}
		d.Relations, d.builds, d.Refusal = relations, builds, nil
		d.Dropped, d.AfterCommit, d.onEnd = d.Dropped[:dropped], d.AfterCommit[:afterCommit], d.onEnd[:onEnd]
	}
	return err
}

// reading starts a reading of a relation of the next catalog.
func (d *Draft) reading(r *catalog.Relation) *read.Reading {
	rd := read.Aside(d.Context, d.db, d.views, d.pinned, r, d.paths)
	d.hideErased(rd)
	rd.Unlogged = func(r *catalog.Relation) *change.Set {
		if b := d.buildOf(r); b != nil && !d.IsPublished(r) {
			return b.rows
		}
		return nil
	}
	return rd
}

// keepExpired keeps the expired rows of a relation that is redefined in place from coming back.
func (d *Draft) keepExpired(r *catalog.Relation) {
	if old := d.Base.ByID[r.ID]; old != nil && old != r {
		d.db.KeepExpired(r, old.Retention, old.ExpiredBefore)
	}
}

// Put adds a relation that needs no new state to the next catalog. The readers of previous, if set, carry on if they can.
func (d *Draft) Put(r, previous *catalog.Relation) error {
	r.Complete(previous)
	return d.add(r, nil)
}

// Remove drops a relation and, if cascade is set, the views and INSERTs that read it. Their indexes go with them.
func (d *Draft) Remove(r *catalog.Relation, cascade bool) error {
	readers := d.ReadersOf(r)
	if len(readers) > 0 && !cascade {
		return problem.New(problem.BadSQL, "%s is read by %s; drop that first, or add CASCADE", r.Name, catalog.Listed(readers))
	}
	names := append(readers, r.Name)
	for _, name := range names {
		for _, index := range d.IndexesOf(name) {
			names = append(names, index.Name)
		}
	}
	for _, name := range names {
		dropped := d.Relations[name]
		d.abandon(dropped)
		d.Dropped = append(d.Dropped, name)
		if name == r.Name || dropped.Kind != catalog.Sink {
			delete(d.Relations, name)
			continue
		}
		// A sink loses its INSERT, but still delivers what it was given.
		idle := *dropped
		idle.Statement, idle.Query, idle.Program, idle.Inputs = nil, nil, nil, nil
		d.Reopen(&idle)
		idle.Complete(nil)
		noteEarlierRows(&idle, dropped, nil)
		d.Relations[name] = &idle
	}
	return nil
}
