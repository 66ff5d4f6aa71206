package lookup

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/joinery/joinery/dimension/internal/partial"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/sqltype"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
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

// Query reads the rows of some keys. The server is asked for at least the rows that match, and may give more:
// each row is then matched by its own key, as a scanned one would be.
type Query struct {
	table *table.Source
	by    *partial.Matcher
	found func(key int, values []row.Value) error
	// values has the parts of each distinct key.
	values *row.Batch

	// wanted numbers the distinct keys, placeOf gives the place of each, and asked the number of the query that has it.
	wanted  keyset.Set
	placeOf []int
	asked   []int
	queries int
}

// NewQuery leaves out the keys that their columns could not hold. A row that several keys match is given to the first of them.
func NewQuery(source *table.Source, by *partial.Matcher, keys [][]byte, found func(key int, values []row.Value) error) (*Query, error) {
	q := &Query{table: source, by: by, found: found, asked: make([]int, len(keys))}
	width := len(q.by.Columns)
	q.placeOf = make([]int, 0, len(keys))
	q.values = &row.Batch{Width: width, Values: make([]row.Value, 0, width*len(keys))}
	var name []byte
	for i, key := range keys {
		parts := q.values.Add(1)
		row.DecodeRow(parts, key)
		name = q.by.Append(name[:0], key)
		skipped := q.wanted.Find(name) >= 0
		for part, c := range q.by.Columns {
			skipped = skipped || !canHold(&q.by.Schema.Columns[c].Type, parts[part])
		}
		switch {
		case skipped:
			q.values.Truncate(len(q.placeOf))
		case len(key) > maxKeyBytes:
			return nil, problem.New(problem.LookupUnanswered, "a key of %d bytes is too long to look up in %s; "+
				"the most is 1 MiB, so filter such events out before the join", len(key), q.table.Label)
		default:
			q.wanted.Add(name)
			q.placeOf = append(q.placeOf, i)
		}
	}
	return q, nil
}

// Run asks the server, whose table has the given columns.
func (q *Query) Run(ctx context.Context, conn *mysqlconn.Conn, sources sqltype.Columns) error {
	places, values := q.placeOf, q.values
	comparisons, sides := make([]comparison, len(q.by.Columns)), make([]string, len(q.by.Columns))
	for part, c := range q.by.Columns {
		column := q.by.Schema.Columns[c]
		source, _ := sources.Find(column.Name)
		if zone := source.ZoneFor(&column.Type, q.table.Zone); zone != nil {
			places, values = keysInUTC(places, values, part, &column.Type, zone)
			column.Type = row.StringType
		}
		comparisons[part] = compare(source, &column, values, part)
		sides[part] = comparisons[part].side
	}
	query := []byte(q.table.Select(q.by.Schema) + " WHERE (" + strings.Join(sides, ", ") + ") IN (")
	head, count := len(query), 0
	read := conn.StreamText
	if slices.ContainsFunc(sources, sqltype.Column.IsFloating) {
		read = conn.Stream
	}
	for i, place := range places {
		if longer, ok := appendTuple(query, comparisons, values.Row(i)); ok {
			query = append(longer, ',')
			count += len(comparisons)
			q.asked[place] = q.queries + 1
		}
		if count >= maxQueryValues || len(query)-head >= maxQueryBytes || count > 0 && i == len(places)-1 {
			q.queries++
			query[len(query)-1] = ')'
			err := read(ctx, string(query), func(rows driver.Rows) error { return q.table.CopyRows(rows, q.by.Schema, q.match) })
			if err == nil && q.table.Name == "" {
				err = conn.CheckUncut(ctx, q.table.Label)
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

func (q *Query) match(batch *row.Batch) error {
	var key, name []byte
	for i := range batch.Len() {
		key = row.AppendKey(key[:0], batch.Row(i), q.by.Columns)
		name = q.by.Append(name[:0], key)
		if k := q.wanted.Find(name); k >= 0 && q.asked[q.placeOf[k]] == q.queries {
			if err := q.found(q.placeOf[k], batch.Row(i)); err != nil {
				return err
			}
		}
	}
	return nil
}
