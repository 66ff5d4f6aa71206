package enrich

import "github.com/joinery/joinery/connector"

// recordLeftOut counts the rows that a committed scan could not read, and lists them in joinery_errors.
func (e *Engine) recordLeftOut(table *relation, version connector.Version) {
	t := e.newTxn()
	defer t.release()
	e.gate.Lock()
	seq := e.commit(func() {
		c := e.catalog.Load()
		if c.byID[table.ID] == nil {
			return
		}
		for _, rejected := range version.Rejected {
			t.failures.add(table, failureOf(rejected))
		}
		table.shared.failedRows.Add(int64(version.RejectedCount - len(version.Rejected)))
		t.finishWith(c, nil)
	})
	e.gate.Unlock()
	e.journal.Await(seq)
}
