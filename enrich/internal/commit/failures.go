package commit

import (
	"bytes"
	"slices"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// Failure is a row that a view left out because an expression failed on it.
type Failure struct {
	View   string
	Detail string
	// Input is a JSON object: the event, or the row that failed if that comes from no single event.
	Input string
}

const (
	// maxFailures is how many distinct failures the table keeps: the latest.
	maxFailures = 10_000
	// maxFailureCopies is how many rows it shows for one failure that repeats.
	maxFailureCopies = 100
	// maxReportedFailures is how many a reply lists.
	maxReportedFailures = 100
)

type failure struct {
	view string
	operator.Failure
}

// A FailureList nets the failures of a transaction.
type FailureList struct {
	List  []failure
	index map[failure]int // by a failure with no weight
	// Reported lists the first of those recorded, for the reply.
	Reported []Failure
}

// AddFailure adds a failure to a list, and counts it. Within a budget it counts only at the commit, which may not come.
func (flow *Flow) AddFailure(list *FailureList, view *catalog.Relation, f operator.Failure) {
	list.Merge(failure{view.Name, f})
	switch {
	case f.Weight <= 0:
	case flow.budget.shares == 0:
		view.Runtime.FailedRows.Add(f.Weight)
	case flow.uncounted == nil:
		flow.uncounted = map[*catalog.Runtime]int64{view.Runtime: f.Weight}
	default:
		flow.uncounted[view.Runtime] += f.Weight
	}
}

func (flow *Flow) countFailures() {
	for runtime, rows := range flow.uncounted {
		runtime.FailedRows.Add(rows)
	}
	flow.uncounted = nil
}

func (l *FailureList) Merge(f failure) {
	key := f
	key.Weight = 0
	if i, known := l.index[key]; known {
		l.List[i].Weight += f.Weight
		return
	}
	// More new failures than the table keeps are of no use, but retractions get room of their own.
	if len(l.List) < maxFailures || (f.Weight < 0 && len(l.List) < 10*maxFailures) {
		if l.index == nil {
			l.index = map[failure]int{}
		}
		l.index[key], l.List = len(l.List), append(l.List, f)
	}
}

// weightOf returns the net weight of a failure, whatever its own.
func (l *FailureList) weightOf(f failure) int64 {
	f.Weight = 0
	if i, known := l.index[f]; known {
		return l.List[i].Weight
	}
	return 0
}

func (l *FailureList) Take() []failure {
	list := l.List
	l.List, l.index = nil, nil
	return list
}

func FailureOf(r connector.Rejection) operator.Failure {
	return operator.Failure{Detail: operator.Clip(r.Detail), Input: operator.Clip(r.Input), Weight: 1}
}

// A failureRecord is a distinct failure in joinery_errors. The index map holds
// it by its first three columns, and the ring map holds those by number, so
// that the oldest can be evicted; the ring's empty key holds the last number.
type failureRecord struct {
	identity      []byte
	count, number int64
	failedAt      row.Value
}

func (flow *Flow) failureRecord(identity []byte) failureRecord {
	var stored [3]row.Value
	row.DecodeRow(stored[:], flow.DB.failureIndex.Get(identity))
	return failureRecord{identity, stored[0].Int(), stored[1].Int(), stored[2]}
}

func ringKey(number int64) []byte { return IDKey(uint64(number % maxFailures)) }

// setFailureCount changes a record, and adds the rows that this shows or hides to the netter.
func (flow *Flow) setFailureCount(r failureRecord, count int64) {
	var values [4]row.Value
	row.DecodeRow(values[:3], r.identity)
	values[3] = r.failedAt
	if shown := min(count, maxFailureCopies) - min(r.count, maxFailureCopies); shown != 0 {
		flow.Netter.Add(values[:], shown)
	}
	if count == 0 {
		flow.DB.failureIndex.Delete(r.identity)
		flow.DB.failureRing.Delete(ringKey(r.number))
	} else {
		flow.DB.failureIndex.Put(r.identity, row.AppendRow(nil, []row.Value{row.Int(count), row.Int(r.number), r.failedAt}))
	}
}

// admitFailure numbers a new record, evicting the one whose place in the ring it takes.
func (flow *Flow) admitFailure(r *failureRecord) {
	ring := flow.DB.failureRing
	_, r.number = operator.AddCount(ring, nil, 1)
	r.failedAt = row.Micros(flow.Time/1000*1000, 0)
	if evicted := ring.Get(ringKey(r.number)); evicted != nil {
		flow.setFailureCount(flow.failureRecord(slices.Clone(evicted)), 0)
	}
	ring.Put(ringKey(r.number), r.identity)
}

// recordFailures turns the failures so far into changes of joinery_errors.
func (flow *Flow) recordFailures(tx *Tx) {
	failures := flow.Failures.Take()
	if len(failures) == 0 {
		return
	}
	flow.Netter.Begin(nil)
	for _, f := range failures {
		if f.Weight > 0 && len(flow.Failures.Reported) < maxReportedFailures {
			flow.Failures.Reported = append(flow.Failures.Reported, Failure{f.view, f.Detail, f.Input})
		}
		r := flow.failureRecord(row.AppendValues(nil, []row.Value{row.String(f.view), row.String(f.Detail), row.String(f.Input)}))
		if r.count == 0 && f.Weight <= 0 {
			continue
		}
		if r.count == 0 {
			flow.admitFailure(&r)
		}
		flow.setFailureCount(r, max(r.count+f.Weight, 0))
	}
	table := tx.failures.ByID[catalog.FailuresMap]
	changes := flow.OutputOf(table)
	flow.Netter.Finish(changes)
	flow.ApplyNet(table, changes)
	flow.SaveTableStatus(tx, table)
}

// RetractFailures adds the retraction of every recorded failure of a view.
func (flow *Flow) RetractFailures(tx *Tx, view string) {
	tx.lockFailures()
	prefix, index := row.AppendValue(nil, row.String(view)), flow.DB.failureIndex.View()
	defer index.Close()
	index.Scan(prefix, func(identity, stored []byte) bool {
		if !bytes.HasPrefix(identity, prefix) {
			return false
		}
		var values [3]row.Value
		row.DecodeRow(values[:], slices.Clone(identity))
		count, _ := row.DecodeValue(stored)
		flow.Failures.Merge(failure{view, operator.Failure{Detail: values[1].Text(), Input: values[2].Text(), Weight: -count.Int()}})
		return true
	})
}

// RecordRejections durably adds rows to joinery_errors for a table or a sink, unless that has been dropped.
func (db *DB) RecordRejections(r *catalog.Relation, rejected ...connector.Rejection) {
	err := db.Commit(db.Context(), catalog.FailuresMap, Appending, func(tx *Tx, flow *Flow) {
		// A script that drops it retracts its failures, for which it holds this pipeline until it has published.
		if !db.Catalog().HasChannel(r.ID) {
			return
		}
		for _, rejection := range rejected {
			flow.Failures.Merge(failure{r.Name, FailureOf(rejection)})
		}
		flow.FinishWith(tx, nil)
	})
	if err != nil {
		db.Logger.Warn("could not add to "+catalog.FailuresName, "name", r.Name, "error", err)
	}
}

// Reject adds the records that a table's source could not read to the flow's failures.
func (flow *Flow) Reject(table *catalog.Relation, rejected []connector.Rejection) {
	for _, rejection := range rejected {
		flow.AddFailure(&flow.Failures, table, FailureOf(rejection))
	}
}
