package commit

import (
	"slices"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/row"
)

// Forgetting is not retracting. A query that loses rows to a TTL gives them in a run of their own, before any
// changes. Its subscribers are sent them as deletions, its sink is sent nothing, and the queries that
// read it are given them in such a run in turn.

// RunForgetting makes a query's Forgetting run, if it has cause to, and returns the rows that it forgets, or nil.
func (flow *Flow) RunForgetting(q *catalog.Relation) (forgotten *change.Set) {
	if !flow.Expiring && !slices.ContainsFunc(q.Program.Forgetful, flow.HasChanges) {
		return nil
	}
	fail := flow.Fail
	flow.Forgetting, flow.Fail = true, nil // a row that has failed stays on record
	defer func() { flow.Forgetting, flow.Fail = false, fail }()
	flow.ApplyQuery(q, EachRow(func(values []row.Value, weight int64) {
		if forgotten == nil {
			forgotten = flow.NewSet()
		}
		AddCopies(forgotten, changelog.Delete)(values, -weight)
	}))
	return forgotten
}

// addForgotten notes what a query has forgotten. For a view, it nets those rows into what is logged.
func (flow *Flow) addForgotten(c *Changes, forgotten *change.Set) {
	c.Forgotten = forgotten
	if c.Relation.Kind == catalog.Sink {
		return
	}
	c.own, c.Set = c.Set, flow.NewSet()
	flow.Netter.Begin(c.Relation.Query.Schema.Key)
	flow.Netter.AddSet(c.Forgotten, len(c.Relation.Stored.Columns))
	flow.Netter.AddSet(c.own, len(c.Relation.Stored.Columns))
	flow.Netter.Finish(c.Set)
}

// The data folder notes what each relation has lost for good. That is its last retention, the time before which its
// logged rows had expired when that retention was set, and whether its query has forgotten a row.

// Expiry returns the time before which a relation's logged rows no longer count.
func (db *DB) Expiry(r *catalog.Relation) int64 { return db.expiryUnder(r.Retention, r.ExpiredBefore) }

func (db *DB) expiryUnder(retention time.Duration, expiredBefore int64) int64 {
	if retention == 0 {
		return expiredBefore
	}
	return max(db.Now()-retention.Microseconds(), expiredBefore)
}

// KeepExpired keeps the rows that expired under an earlier retention from coming back under r's.
func (db *DB) KeepExpired(r *catalog.Relation, retention time.Duration, expiredBefore int64) {
	if retention != r.Retention {
		expiredBefore = db.expiryUnder(retention, expiredBefore)
	}
	r.ExpiredBefore = expiredBefore
}

// noteForgotten records that a query has forgotten a row.
func (tx *Tx) noteForgotten(r *catalog.Relation) {
	if !r.HasForgotten() {
		tx.Numbered(func(tx *WriteTx) {
			r.Runtime.Forgetful.Store(r.ID)
			tx.SaveExpiryStatus(r)
		})
	}
}

// SaveExpiryStatus stores that note.
func (tx *WriteTx) SaveExpiryStatus(r *catalog.Relation) {
	if r.IsLogged() || r.HasForgotten() {
		status := []row.Value{row.Int(int64(r.Retention)), row.Int(r.ExpiredBefore), row.Bool(r.HasForgotten())}
		tx.Put(catalog.StatusMap, CursorKey(r.ID, expirySuffix), row.AppendRow(nil, status))
	}
}

// LoadExpiryStatus reads it back. A retention that comes from a variable may have changed with no script.
func (tx *WriteTx) LoadExpiryStatus(r *catalog.Relation) {
	stored := tx.Map(catalog.StatusMap).Get(CursorKey(r.ID, expirySuffix))
	if stored == nil {
		return
	}
	var status [3]row.Value
	row.DecodeRow(status[:], stored)
	tx.db.KeepExpired(r, time.Duration(status[0].Int()), status[1].Int())
	if status[2].Bool() {
		r.Runtime.Forgetful.Store(r.ID)
	}
}
