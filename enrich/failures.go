package enrich

import (
	"bytes"
	"slices"

	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

const (
	failuresName = "joinery_errors"
	// maxFailures is how many distinct failures the table keeps: the latest.
	maxFailures = 10_000
	// maxFailureCopies is how many rows it shows for one failure that repeats.
	maxFailureCopies = 100
)

func (e *Engine) newFailuresTable() *relation {
	def := definition{Name: failuresName, Kind: KindTable, ID: idFailures, RowsMap: idFailures}
	def.Schema.Columns = []row.Column{
		{Name: "view_name", Type: row.StringType}, {Name: "detail", Type: row.StringType}, {Name: "input", Type: row.StringType},
		{Name: "failed_at", Type: row.Type{Kind: row.KindTimestampLTZ, Precision: 3}},
	}
	r := &relation{definition: def, schema: &def.Schema, shared: new(shared), link: &link{connector: "system"}}
	for i := range def.Schema.Columns {
		r.source.Columns = append(r.source.Columns, storedColumn(r.schema, i))
	}
	r.rows = e.store.Live.Map(idFailures).Share()
	e.loadTableStatus(r)
	e.complete(r, nil)
	r.source.Counts = nil // it changes while streams are looking up
	return r
}

type failure struct {
	view string
	operator.Failure
}

// A failureList nets the failures of a transaction.
type failureList struct {
	list  []failure
	index map[failure]int // by a failure with no weight
	// reported lists the first of those recorded, for the reply.
	reported []Failure
}

func (l *failureList) add(view *relation, f operator.Failure) {
	if f.Weight > 0 {
		view.shared.failedRows.Add(f.Weight)
	}
	l.merge(failure{view.Name, f})
}

func (l *failureList) merge(f failure) {
	key := f
	key.Weight = 0
	if i, known := l.index[key]; known {
		l.list[i].Weight += f.Weight
		return
	}
	// More new failures than the table keeps are of no use, but retractions get room of their own.
	if len(l.list) < maxFailures || (f.Weight < 0 && len(l.list) < 10*maxFailures) {
		if l.index == nil {
			l.index = map[failure]int{}
		}
		l.index[key], l.list = len(l.list), append(l.list, f)
	}
}

func (l *failureList) take() []failure {
	list := l.list
	l.list, l.index = nil, nil
	return list
}

// A failureRecord is a distinct failure in joinery_errors. The index map holds
// it by its first three columns, and the ring map holds those by number, so
// that the oldest can be evicted; the ring's empty key holds the last number.
type failureRecord struct {
	identity      []byte
	count, number int64
	failedAt      row.Value
}

func (t *txn) failureRecord(identity []byte) failureRecord {
	var stored [3]row.Value
	row.DecodeRow(stored[:], t.engine.store.Live.Map(idFailureIndex).Get(identity))
	return failureRecord{identity, stored[0].Int(), stored[1].Int(), stored[2]}
}

func ringKey(number int64) []byte { return idKey(uint64(number % maxFailures)) }

// setFailureCount changes a record, and adds the rows that this shows or hides to the netter.
func (t *txn) setFailureCount(r failureRecord, count int64) {
	var values [4]row.Value
	row.DecodeRow(values[:3], r.identity)
	values[3] = r.failedAt
	if shown := min(count, maxFailureCopies) - min(r.count, maxFailureCopies); shown != 0 {
		t.netter.Add(values[:], shown)
	}
	if live := t.engine.store.Live; count == 0 {
		live.Map(idFailureIndex).Delete(r.identity)
		live.Map(idFailureRing).Delete(ringKey(r.number))
	} else {
		live.Map(idFailureIndex).Put(r.identity, row.AppendRow(nil, []row.Value{row.Int(count), row.Int(r.number), r.failedAt}))
	}
}

// admitFailure numbers a new record, evicting the one whose place in the ring it takes.
func (t *txn) admitFailure(r *failureRecord) {
	ring := t.engine.store.Live.Map(idFailureRing)
	_, r.number = operator.AddCount(ring, nil, 1)
	r.failedAt = row.Micros(t.time/1000*1000, 0)
	if evicted := ring.Get(ringKey(r.number)); evicted != nil {
		t.setFailureCount(t.failureRecord(slices.Clone(evicted)), 0)
	}
	ring.Put(ringKey(r.number), r.identity)
}

// recordFailures turns the failures so far into changes of joinery_errors.
func (t *txn) recordFailures(c *catalog) {
	failures := t.failures.take()
	if len(failures) == 0 {
		return
	}
	t.netter.Begin(nil)
	for _, f := range failures {
		if f.Weight > 0 && len(t.failures.reported) < maxReportedFailures {
			t.failures.reported = append(t.failures.reported, Failure{f.view, f.Detail, f.Input})
		}
		r := t.failureRecord(row.AppendValues(nil, []row.Value{row.String(f.view), row.String(f.Detail), row.String(f.Input)}))
		if r.count == 0 && f.Weight <= 0 {
			continue
		}
		if r.count == 0 {
			t.admitFailure(&r)
		}
		t.setFailureCount(r, max(r.count+f.Weight, 0))
	}
	table := c.byID[idFailures]
	changes := t.output(table)
	t.netter.Finish(changes)
	t.applyNet(table, changes)
	t.saveTableStatus(table)
}

// retractFailures adds the retraction of every recorded failure of a view.
func (t *txn) retractFailures(view string) {
	prefix, index := row.AppendValue(nil, row.String(view)), t.engine.store.Live.Map(idFailureIndex).View()
	defer index.Close()
	index.Scan(prefix, func(identity, stored []byte) bool {
		if !bytes.HasPrefix(identity, prefix) {
			return false
		}
		var values [3]row.Value
		row.DecodeRow(values[:], slices.Clone(identity))
		count, _ := row.DecodeValue(stored)
		t.failures.merge(failure{view, operator.Failure{Detail: values[1].Text(), Input: values[2].Text(), Weight: -count.Int()}})
		return true
	})
}
