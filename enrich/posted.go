package enrich

import "github.com/joinery/joinery/row"

// EventSchema describes the events that Post takes for a table: its columns, less the computed ones.
// It fails, as Post would, if the table takes none.
func (e *Engine) EventSchema(table string) (*row.Schema, error) {
	r, err := e.catalog.Load().find(KindTable, table)
	if err != nil {
		return nil, err
	}
	if err := e.checkPostable(r); err != nil {
		return nil, err
	}
	return r.schema, nil
}

// dryRun decodes a post and runs no query.
func (e *Engine) dryRun(p *Post) ([]byte, error) {
	w := write{txn: e.newTxn(), Post: p}
	defer w.release()
	if err := w.resolve(e.catalog.Load()); err != nil {
		return nil, err
	}
	events := &row.Batch{Width: len(w.table.schema.Columns)}
	if err := p.Decode(w.table.schema, events); err != nil {
		return nil, err
	}
	w.outcome = Outcome{Seq: e.journal.Synced(), Accepted: events.Len()}
	w.render()
	return w.reply, nil
}
