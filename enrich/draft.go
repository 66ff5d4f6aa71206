package enrich

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// A draft is a script in progress: the next catalog, with its new state built
// aside from a snapshot while posts go on. Nothing outside sees it until it has
// caught up from the log and joins in one commit, so a failure needs no undoing.
type draft struct {
	engine     *Engine
	ctx        context.Context
	script     Script
	statements []sql.Statement
	position   int
	// scopes gives the current database of each statement, and startScope that in which the script starts.
	scopes          []scope
	startScope      scope
	databases       databases
	folded          map[*sql.CreateTable][]sql.Option // the OPTIONS hints that have become part of each
	applied, prints []string                          // the fingerprints of its last run, and of this one
	zones           []string                          // the zonePrint at each statement
	results         []Result
	ran             []ranStatement
	// dry marks a check, which loads and runs nothing, and batch a script that is run to its end.
	dry, batch bool
	postponed  []postponedSelect
	written    []Effect
	missing    string // the name that last failed to resolve
	refusal    error  // why a remote lookup failed

	base      *catalog
	relations map[string]*relation
	created   map[string]bool // the names that this script has defined
	inserted  map[string]bool // the sinks that it has given an INSERT
	planning  map[string]bool // the queries being planned, against cycles
	dropped   []string

	// unloaded gives, for an input that had no rows to look up, the table that the script therefore did not load.
	// blockedBy is a table because of whose backlog the script must start again.
	unloaded  map[uint64]*relation
	blockedBy *relation

	// mustStayEmpty lists the tables that are replaced only because they have no rows to lose.
	mustStayEmpty []*relation
	forceRebuild  bool
	ttl, idle     time.Duration
	zone          string

	// snapshot is the published state as of pinned, and seq is how far the builds have followed the log.
	snapshot    store.Snapshot
	pinned, seq uint64
	group       *store.Group
	builds      []*build
	txn         *txn
	exclusive   bool // it holds the gate

	// deferred holds VALUES for published tables, which are written after the catalog in the same commit.
	deferred    []deferredRows
	links       []*link
	settles     []func(committed bool)
	afterCommit []func(context.Context)
	published   bool

	// dedupKeys holds those of the VALUES for tables that the script has created.
	dedupKeys map[string]bool
}

// A build is a relation whose state is being made aside.
type build struct {
	relation *relation
	// rows collects what is to be logged for it when it is published. It is nil if nothing is.
	rows *change.Set
	// continues marks a query that takes over a published channel, so that its output until then is not used.
	continues bool
	// replaces says that the rows of the relation which it redefines are no part of its past.
	replaces bool
	failures failureList
	// position is how far the script has read a table's source.
	position []byte
}

type ranStatement struct {
	name string // of what it acted on
	at   sql.Pos
}

type deferredRows struct {
	target *relation
	rows   *row.Batch
	named  []int // the columns that the INSERT names
}

func (d *draft) begin() {
	e := d.engine
	d.snapshot, d.group, d.txn = store.Snapshot{}, e.store.NewGroup(), e.newTxn()
	d.created, d.inserted, d.planning = map[string]bool{}, map[string]bool{}, map[string]bool{}
	d.pinned = e.commit(func() {
		d.base = e.catalog.Load()
		for _, r := range d.base.ordered {
			d.snapshot.Add(r.maps()...)
		}
		d.snapshot.Add(e.store.Live.Map(idCursors))
		d.databases.load(e)
		e.pins.add(e.seq, 1)
		if d.script.Name != "" {
			d.loadApplied()
		}
	})
	e.journal.Await(d.pinned)
	d.seq, d.relations = d.pinned, maps.Clone(d.base.byName)
}

func (d *draft) end() {
	d.engine.pins.add(d.pinned, -1)
	d.snapshot.Close()
	d.group.Discard()
	d.txn.release()
	for _, b := range d.builds {
		b.discard()
	}
	for _, settle := range d.settles {
		settle(d.published)
	}
	for _, l := range d.links {
		if !l.started {
			l.close(d.engine)
		}
	}
}

func (b *build) discard() {
	if b.rows != nil {
		b.rows.Reset()
	}
}

func (d *draft) buildOf(r *relation) *build {
	if i := slices.IndexFunc(d.builds, func(b *build) bool { return b.relation.ID == r.ID }); i >= 0 {
		return d.builds[i]
	}
	return nil
}

func (d *draft) isPublished(r *relation) bool { return d.base.byID[r.ID] != nil }

// put adds a relation to the next catalog, in the place of any with its name.
func (d *draft) put(r *relation, b *build) error {
	previous := d.relations[r.Name]
	if previous == nil && len(d.relations) >= maxRelations {
		return problem.New(problem.TooLarge, "there may be at most %d tables, views and sinks", maxRelations)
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
	d.relations[r.Name] = r
	return nil
}

// abandon stops building a relation that the script has dropped or replaced.
func (d *draft) abandon(r *relation) {
	if b := d.buildOf(r); b != nil {
		b.discard()
		d.builds = slices.DeleteFunc(d.builds, func(other *build) bool { return other == b })
	}
}

// attempt undoes what a failed step did to the next catalog, so that others can go on.
func (d *draft) attempt(step func() error) error {
	relations, builds := maps.Clone(d.relations), slices.Clone(d.builds)
	dropped, afterCommit, settles := len(d.dropped), len(d.afterCommit), len(d.settles)
	err := step()
	if err != nil {
		for _, settle := range d.settles[settles:] {
			settle(false)
		}
		for _, b := range d.builds {
			if !slices.Contains(builds, b) {
				b.discard()
			}
		}
		d.relations, d.builds, d.refusal = relations, builds, nil
		d.dropped, d.afterCommit, d.settles = d.dropped[:dropped], d.afterCommit[:afterCommit], d.settles[:settles]
	}
	return err
}

// find resolves a name that must exist.
func (d *draft) find(name sql.ObjectName) (*relation, error) {
	if r := match(d.relations, name.String()); r != nil {
		return r, nil
	}
	d.missing = name.String()
	return nil, name.Errorf(problem.BadSQL, "there is no table or view named %s%s", name, suggestName(d.relations, name.String()))
}

// input resolves a name that a query reads, bringing it up to date with what the script has replaced.
func (d *draft) input(name sql.ObjectName) (*relation, error) {
	r, err := d.find(name)
	if err != nil {
		return nil, err
	}
	if r.Kind == kindMonitor {
		return nil, name.Errorf(problem.BadSQL, "%s is a monitor; its tables are named %s.TABLE", r.Name, r.Name)
	}
	if r.Kind == KindSink && r.link.traits.Consumable {
		return d.startConsuming(name, r)
	}
	if r.Kind == KindSink {
		return nil, name.Errorf(problem.Unsupported, "%s is a sink, which can be written to but not read; to read where it writes, CREATE TABLE another LIKE %[1]s", r.Name)
	}
	return d.current(r)
}

// reading returns a reading of a relation of the next catalog. The function ends it.
func (d *draft) reading(r *relation) (*reading, func()) {
	rd := d.engine.newReading(d.ctx, d.pinned, maps.Clone(d.snapshot))
	rd.unlogged = func(r *relation) *change.Set {
		if b := d.buildOf(r); b != nil && !d.isPublished(r) {
			return b.rows
		}
		return nil
	}
	rd.include(r)
	return rd, func() {
		for m, view := range rd.Snapshot {
			if d.snapshot[m] == nil {
				view.Close()
			}
		}
	}
}
