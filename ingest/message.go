package ingest

import (
	"cmp"

	"github.com/joinery/joinery/row"
)

// Messages returns a function that appends the events of one message, such as a Kafka record, to a batch of the
// schema's width. A message is UTF-8 and stands alone: CSV goes by position, and one bad event refuses all of it,
// leaving the batch as it was. The values alias the message. The function is not safe for concurrent use.
func (d *Decoder) Messages(o Options) func(message []byte, into *row.Batch) error {
	o.SkipBad = false
	r := d.start(o, nil)
	r.final = true
	r.csv.scanner = newCSVScanner(&o, cmp.Or(o.delimiter, ","))
	for i := range d.all.fields {
		r.csv.columns = append(r.csv.columns, i)
	}
	return func(message []byte, into *row.Batch) (err error) {
		r.batch, r.data, r.lines, r.counted, r.budget, r.json = into, message, 0, 0, maxValues, jsonState{}
		before := into.Len()
		if o.Format == CSV {
			err = r.decodeCSVMessage()
		} else {
			_, err = r.decodeJSON(0)
		}
		if err != nil {
			into.Truncate(before)
		}
		return err
	}
}

// decodeCSVMessage differs from decodeCSV in that a row of empty cells is an event.
func (r *run) decodeCSVMessage() error {
	s, text := r.csv.scanner, view(r.data)
	r.csv.window, r.csv.habits, r.csv.surveyed = text, habits{}, false
	for at := 0; at < len(text); {
		start := at
		at = s.scan(text, start)
		if len(s.cells) == 0 || text[start] == '\n' || text[start] == '\r' {
			continue
		}
		if err := r.settleRow(r.csvRow(s), start); err != nil {
			return err
		}
	}
	return nil
}
