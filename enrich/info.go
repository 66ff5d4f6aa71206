package enrich

import (
	"slices"
	"strings"
)

// List describes every table, every view or every sink, by name.
func (e *Engine) List(kind Kind) []Info {
	infos := []Info{}
	for _, r := range e.catalog.Load().ordered {
		if r.Kind != kind && (r.Kind != KindSink || e.config.Replica == nil) {
			continue
		}
		if info := e.describe(r); info.Kind == kind && !e.isHelper(r.Name) {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b Info) int { return strings.Compare(a.Name, b.Name) })
	return infos
}

// Info describes one table, view or sink.
func (e *Engine) Info(kind Kind, name string) (Info, error) {
	r, err := e.catalog.Load().find(kind, name)
	if err != nil {
		if info, recording := e.Recording(kind, name); recording != nil && info.Kind == kind {
			return info, nil
		}
		return Info{}, err
	}
	return e.describe(r), nil
}

// Loads lists, by name, the dimensions that are in their first load.
func (e *Engine) Loads() (loads []Load) {
	for key := range e.loading.Range {
		table := key.(*relation)
		loads = append(loads, Load{Name: table.Name, Rows: table.shared.rowCount.Load()})
	}
	slices.SortFunc(loads, func(a, b Load) int { return strings.Compare(a.Name, b.Name) })
	return loads
}

func (e *Engine) describe(r *relation) Info {
	info := Info{
		Name: r.Name, Kind: r.Kind, Schema: r.reader.schema, AppendOnly: r.updatedBy() == "", UpdatedBy: r.updatedBy(),
		Refreshable: r.isLookedUp() || r.isDimension() && !r.link.schedule.Never, Status: e.status(r),
	}
	if r.link != nil {
		info.Connector = r.link.connector
	}
	for _, input := range r.inputs {
		info.Inputs = append(info.Inputs, input.Name)
	}
	if e.config.Replica != nil {
		e.describeInFleet(r, &info)
	}
	return info
}

func (e *Engine) status(r *relation) Status {
	s := r.shared
	status := Status{
		Seq: s.lastChange.Load(), Changes: s.changes.Load(), Rows: s.rowCount.Load(), FailedRows: s.failedRows.Load(),
		LookupHits: s.lookups.Hits.Load(), LookupMisses: s.lookups.Misses.Load(),
		Refreshes: s.freshness.scans.Load(), RefreshFailures: s.freshness.failures.Load(),
	}
	if r.program != nil {
		status.LateRows = r.program.LateRows.Load()
		if timeline := r.program.Timeline; timeline != nil {
			status.FutureRows = timeline.FutureRows.Load()
		}
	}
	for _, m := range r.maps() {
		status.StateBytes += m.Resident()
	}
	if text := s.lastError.Load(); text != nil {
		status.LastError = *text
	}
	if version := s.freshness.version.Load(); version != nil {
		status.RefreshedAt, status.Tier = version.AsOf, version.Tier
	}
	if r.isDimension() && r.link != nil {
		status.RefreshInterval, status.MaxStaleness = r.link.schedule.Interval, r.link.schedule.MaxStaleness
	}
	status.Scanning = s.freshness.scanning.Load()
	if status.Scanning {
		status.ScannedRows = s.freshness.scanned.Load()
	}
	status.Gone = r.Gone
	if r.isLookedUp() {
		status.Tiers = r.link.Lookup.Tiers()
	}
	if r.Kind == KindSink {
		status.Stuck = r.link.stuck.Load()
		// A new channel that is still empty has delivered nothing, and yet is not behind.
		if slices.ContainsFunc(r.channels(), func(id uint64) bool { return !e.isDelivered(id) }) {
			delivered := min(e.deliveredMark(r.ID).Load(), status.Seq)
			status.Seq, status.Lag = delivered, status.Seq-delivered
		}
	}
	return status
}
