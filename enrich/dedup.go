package enrich

import (
	"slices"
	"strings"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

const dedupOption = "dedup-key"

// readDedupKey returns the names of the columns by which a retried event is known.
func readDedupKey(opts *connector.Options, declared *row.Schema) (columns []string) {
	written, isSet := opts.Lookup(dedupOption)
	names := row.Names(declared.Columns)
	for _, name := range strings.FieldsFunc(written, func(r rune) bool { return r == ',' || r == ';' }) {
		name = strings.Trim(name, " `")
		if i := row.Match(names, name); i >= 0 {
			columns = append(columns, names[i])
		} else {
			opts.Fail(dedupOption, "names %s, which is not a stored column%s", name, problem.Suggest(name, names))
		}
	}
	if isSet && len(columns) == 0 {
		opts.Fail(dedupOption, "must name one or more columns")
	}
	return columns
}

// dropRepeats takes out the events whose dedup-key was seen in the last day, and returns how many. A key with a NULL matches none.
func (t *txn) dropRepeats(table *relation, events *row.Batch) int {
	seen, names, kept := t.engine.store.Live.Map(idDedupKeys), row.Names(table.schema.Columns), 0
	key := make([]int, len(table.link.dedupKey))
	for i, name := range table.link.dedupKey {
		key[i] = slices.Index(names, name)
	}
	prefix, now := row.AppendValues(idKey(table.ID), []row.Value{row.String(listed(table.link.dedupKey))}), idKey(uint64(t.time))
	for i := range events.Len() {
		values := events.Row(i)
		if !slices.ContainsFunc(key, func(c int) bool { return values[c].IsNull() }) {
			t.key = row.AppendKey(append(t.key[:0], prefix...), values, key)
			entry := seen.Entry(t.key)
			if entry.Value() != nil && !t.engine.isDayOld(entry.Value()) {
				continue
			}
			entry.Put(now)
		}
		copy(events.Row(kept), values)
		kept++
	}
	repeats := events.Len() - kept
	events.Truncate(kept)
	return repeats
}
