package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/dimension/partial"
	"github.com/joinery/joinery/internal/keyset"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// A query ends on reaching either limit. Past some thousands of values, both servers stop using the index.
const (
	maxQueryValues = 4096
	maxQueryBytes  = 512 << 10
	// maxKeyBytes is the longest key that is sent, which in hex stays within the smallest usual packet.
	maxKeyBytes = 1 << 20
)

// keyQuery reads the rows of some keys. The server is asked for at least the rows that match, and may give more:
// each row is then matched by its own key, as a scanned one would be.
type keyQuery struct {
	table *table
	by    *partial.Matcher
	found func(key int, values []row.Value) error
	// foundErr is the caller's own error, which needs no explaining.
	foundErr error

	// wanted numbers the distinct keys, placeOf gives the place of each, and asked the number of the query that has it.
	wanted  keyset.Set
	placeOf []int
	asked   []int
	queries int
}

type columnReader func(context.Context, *sql.Conn) ([]sourceColumn, error)

// fetchMatches gives a row that several keys match to the first of them.
func (t *table) fetchMatches(ctx context.Context, by *partial.Matcher, keys [][]byte, columns columnReader, found func(int, []row.Value) error) error {
	q := &keyQuery{table: t, by: by, found: found, asked: make([]int, len(keys))}
	places, values, err := q.admit(keys)
	if err != nil || len(places) == 0 {
		return err
	}
	conn, err := t.server.connectAfter(ctx, &t.server.lastLookup)
	if err != nil {
		return t.explain(ctx, err, problem.SourceFailed)
	}
	defer func() { _ = conn.Close() }()
	sources, err := columns(ctx, conn)
	if err == nil {
		err = q.run(ctx, conn, sources, places, values)
	}
	if err == nil || q.foundErr != nil {
		t.server.lastLookup.Store(new(time.Now()))
		return q.foundErr
	}
	t.server.lastLookup.Store(nil)
	return t.explain(ctx, t.nameDropped(ctx, conn, by.Schema, err), problem.SourceFailed)
}

// admit decodes the distinct keys that their columns could hold.
func (q *keyQuery) admit(keys [][]byte) (places []int, values *row.Batch, err error) {
	width := len(q.by.Columns)
	places, values = make([]int, 0, len(keys)), &row.Batch{Width: width, Values: make([]row.Value, 0, width*len(keys))}
	var name []byte
	for i, key := range keys {
		parts := values.Add(1)
		row.DecodeRow(parts, key)
		name = q.by.Append(name[:0], key)
		skipped := q.wanted.Find(name) >= 0
		for part, c := range q.by.Columns {
			skipped = skipped || !canHold(&q.by.Schema.Columns[c].Type, parts[part])
		}
		switch {
		case skipped:
			values.Truncate(len(places))
		case len(key) > maxKeyBytes:
			return nil, nil, problem.New(problem.LookupUnanswered, "a key of %d bytes is too long to look up in %s; "+
				"the most is 1 MiB, so filter such events out before the join", len(key), q.table.label)
		default:
			q.wanted.Add(name)
			places = append(places, i)
		}
	}
	q.placeOf = places
	return places, values, nil
}

func (q *keyQuery) run(ctx context.Context, conn *sql.Conn, sources []sourceColumn, places []int, values *row.Batch) error {
	comparisons, sides := make([]comparison, len(q.by.Columns)), make([]string, len(q.by.Columns))
	for part, c := range q.by.Columns {
		column, source := q.by.Schema.Columns[c], sourceColumn{family: familyNull}
		if at := row.Match(sourceNames(sources), column.Name); at >= 0 {
			source = sources[at]
		}
		if zone := q.table.zoneFor(source, &column.Type); zone != nil {
			places, values = keysInUTC(places, values, part, &column.Type, zone)
			column.Type = row.StringType
		}
		comparisons[part] = compare(source, &column, values, part)
		sides[part] = comparisons[part].side
	}
	query := []byte(q.table.selectStatement(q.by.Schema) + " WHERE (" + strings.Join(sides, ", ") + ") IN (")
	head, count, read := len(query), 0, streamText
	if slices.ContainsFunc(sources, sourceColumn.isFloating) {
		read = stream
	}
	for i, place := range places {
		if longer, ok := appendTuple(query, comparisons, values.Row(i)); ok {
			query, count, q.asked[place] = append(longer, ','), count+len(comparisons), q.queries+1
		}
		if count >= maxQueryValues || len(query)-head >= maxQueryBytes || count > 0 && i == len(places)-1 {
			q.queries++
			query[len(query)-1] = ')'
			err := read(ctx, conn, string(query), func(rows driver.Rows) error { return q.table.copyRows(rows, q.by.Schema, q.match) })
			if err == nil && q.table.name == "" {
				err = q.table.checkUncut(ctx, conn)
			}
			if err != nil {
				return err
			}
			query, count = query[:head], 0
		}
	}
	return nil
}

func appendTuple(dst []byte, comparisons []comparison, values []row.Value) (_ []byte, ok bool) {
	if len(values) == 1 {
		return comparisons[0].literal(dst, values[0])
	}
	dst = append(dst, '(')
	for i, c := range comparisons {
		if dst, ok = c.literal(dst, values[i]); !ok {
			return nil, false
		}
		dst = append(dst, ',')
	}
	dst[len(dst)-1] = ')'
	return dst, true
}

func (q *keyQuery) match(batch *row.Batch) error {
	var key, name []byte
	for i := range batch.Len() {
		key = row.AppendKey(key[:0], batch.Row(i), q.by.Columns)
		name = q.by.Append(name[:0], key)
		if k := q.wanted.Find(name); k >= 0 && q.asked[q.placeOf[k]] == q.queries {
			q.foundErr = q.found(q.placeOf[k], batch.Row(i))
			if q.foundErr != nil {
				return q.foundErr
			}
		}
	}
	return nil
}
