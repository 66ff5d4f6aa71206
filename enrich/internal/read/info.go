package read

import (
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/row"
)

// Info describes a table, view or sink.
type Info struct {
	Name string
	Kind catalog.Class
	// Connector is empty for a view.
	Connector string
	// Schema describes its rows and changes. The pointer stays the same for as long as the schema does.
	Schema *row.Schema
	// Inputs names the tables and views that it reads.
	Inputs     []string
	AppendOnly bool
	// UpdatedBy says what makes it other than append-only, such as "GROUP BY".
	UpdatedBy string
	// Refreshable says that Refresh works on it.
	Refreshable bool
	// Async marks a view or sink whose query runs outside the engine, after a post's reply, so no post can return it.
	Async  bool
	Status Status
}

// Load is the first scan of a dimension that is being created, and so is not listed yet.
type Load struct {
	Name string
	// Rows counts the rows read so far.
	Rows int64
}

// Status is how a table, view or sink is doing. Counts start at 0 with the process.
type Status struct {
	// Seq is the last transaction that changed it or, for a sink, that was delivered.
	Seq uint64
	// Changes counts the changes emitted or, for a sink, delivered.
	Changes int64
	// Rows is the size of a keyed table or dimension.
	Rows int64
	// StateBytes is the state that it and its indexes hold in memory.
	StateBytes int64
	// HistoryBytes is what the log holds of a table's past versions or, if the engine does not hold the table, of its answers.
	HistoryBytes int64
	// FailedRows counts the rows that a view left out.
	FailedRows int64
	// LateRows counts the rows that came too late for a view: it dropped them, or may have given them an incomplete result.
	LateRows int64
	// FutureRows counts the events that did not move a view's watermark, because they were too far ahead of their arrival.
	FutureRows int64
	// LookupHits and LookupMisses count the lookups on a table that found a row, and that found none.
	LookupHits, LookupMisses int64
	// Tiers counts, for a table that the engine does not hold, the keys that each cache tier has answered.
	Tiers map[string]int64
	// Gone marks a monitor's table that was dropped or no longer matches.
	Gone bool
	// RefreshedAt is when a dimension's source was last read, and Tier what answered then.
	RefreshedAt time.Time
	Tier        string
	// RefreshInterval and MaxStaleness are those of a dimension, or 0 if it has none.
	RefreshInterval, MaxStaleness time.Duration
	// Refreshes and RefreshFailures count a dimension's scans.
	Refreshes, RefreshFailures int64
	// Scanning says that a scan is under way, and ScannedRows how many rows it has read.
	Scanning    bool
	ScannedRows int64
	// Lag is how many transactions a sink is behind, at most.
	Lag uint64
	// Stuck says that a sink can never take its next change, and waits for Skip.
	Stuck bool
	// LastError is why the latest refresh or delivery failed; it is empty after a success.
	LastError string
}

// List describes every table, every view or every sink, by name.
func List(db *commit.DB, class catalog.Class) []Info {
	infos := []Info{}
	for _, r := range db.Catalog().Ordered {
		if r.Kind.Class() == class {
			infos = append(infos, Describe(db, r))
		}
	}
	slices.SortFunc(infos, func(a, b Info) int { return strings.Compare(a.Name, b.Name) })
	return infos
}

// Loads lists, by name, the dimensions that are in their first load.
func Loads(db *commit.DB) (loads []Load) {
	for key := range db.Loading.Range {
		table := key.(*catalog.Relation)
		loads = append(loads, Load{Name: table.Name, Rows: table.Runtime.RowCount.Load()})
	}
	slices.SortFunc(loads, func(a, b Load) int { return strings.Compare(a.Name, b.Name) })
	return loads
}

// Describe says what a relation is and how it is doing.
func Describe(db *commit.DB, r *catalog.Relation) Info {
	info := Info{
		Name: r.Name, Kind: r.Kind.Class(), Schema: r.Output.Schema, AppendOnly: r.Updates().AppendOnly(), UpdatedBy: r.Updates().Cause,
		Refreshable: r.Kind == catalog.Remote || r.Kind == catalog.Dimension && !r.Link.Schedule.Never, Status: StatusOf(db, r),
	}
	if r.Link != nil {
		info.Connector = r.Link.Connector
	}
	for _, input := range r.Inputs {
		info.Inputs = append(info.Inputs, input.Name)
	}
	return info
}

// StatusOf says how a relation is doing.
func StatusOf(db *commit.DB, r *catalog.Relation) Status {
	s := r.Runtime
	status := Status{
		Seq: s.LastChange.Load(), Changes: s.Changes.Load(), Rows: s.RowCount.Load(), FailedRows: s.FailedRows.Load(),
		LookupHits: s.Lookups.Hits.Load(), LookupMisses: s.Lookups.Misses.Load(),
		Refreshes: s.Freshness.Scans.Load(), RefreshFailures: s.Freshness.Failures.Load(),
	}
	if r.Program != nil {
		status.LateRows = r.Program.Running().LateRows.Load()
		if timeline := r.Program.Running().Timeline; timeline != nil {
			status.FutureRows = timeline.FutureRows.Load()
		}
	}
	for _, m := range r.Maps() {
		status.StateBytes += m.Resident()
	}
	for _, index := range db.Catalog().IndexesOn(r) {
		for _, m := range index.Maps() {
			status.StateBytes += m.Resident()
		}
	}
	status.LastError, status.HistoryBytes = r.LastError(), db.HistoryBytes(r)
	if version := s.Freshness.Version.Load(); version != nil {
		status.RefreshedAt, status.Tier = version.AsOf, version.Tier
	}
	if r.Kind == catalog.Dimension && r.Link != nil {
		status.RefreshInterval, status.MaxStaleness = r.Link.Schedule.Interval, r.Link.Schedule.MaxStaleness
	}
	status.Scanning = s.Freshness.Scanning.Load()
	if status.Scanning {
		status.ScannedRows = s.Freshness.Scanned.Load()
	}
	status.Gone = r.Gone
	if r.Kind == catalog.Remote {
		status.Tiers = r.Link.Lookup.Tiers()
	}
	if r.Kind == catalog.Sink {
		status.Stuck = r.Link.Stuck.Load()
		// A new channel that is still empty has delivered nothing, and yet is not behind.
		if db.HasUndelivered(r) {
			delivered := min(db.DeliveredMark(r.ID).Load(), status.Seq)
			status.Seq, status.Lag = delivered, status.Seq-delivered
		}
	}
	return status
}
