// A key that is changed to an equal one, as from 'ann' to 'Ann', looks to a poll like an insert. The old row would
// stay, and a join would match both.

package scan

import (
	"context"
	"errors"
	"slices"

	"github.com/joinery/joinery/dimension/internal/partial"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/row"
)

// maxRespellRows is the largest table in which a poll looks for such rows, which takes a pass over all that are held.
const maxRespellRows = 100_000

var errTooManyHeld = errors.New("too many rows are held")

// poll emits the rows that a clause selects, and deletes those that they replace under another spelling of the key.
func (p *pass) poll(ctx context.Context, where string) error {
	key, tail := p.Schema.Key, func(*table.Source) string { return where }
	collated := slices.ContainsFunc(key, func(c int) bool { return p.Schema.Columns[c].Type.Collation != nil })
	if !collated || p.Source.Name == "" || p.Held == nil || p.Delete == nil || p.history.rows > maxRespellRows {
		return p.read(ctx, tail, p.emit)
	}
	polled := spellings{by: partial.NewMatcher(p.Schema, key), exact: map[string]bool{}, equal: map[string]bool{}}
	err := p.read(ctx, tail, func(batch *row.Batch) error {
		for i := 0; i < batch.Len() && len(polled.exact) <= maxRespellRows; i++ {
			polled.add(batch.Row(i))
		}
		return p.emit(batch)
	})
	if err != nil || len(polled.exact) == 0 || len(polled.exact) > maxRespellRows {
		return err
	}
	return p.deleteRespelled(ctx, &polled)
}

func (p *pass) deleteRespelled(ctx context.Context, polled *spellings) error {
	var replaced []string
	held := 0
	err := p.Held(ctx, func(batch *row.Batch) error {
		held += batch.Len()
		if held > maxRespellRows {
			return errTooManyHeld
		}
		for i := range batch.Len() {
			if polled.respells(batch.Row(i)) {
				replaced = append(replaced, string(polled.key))
			}
		}
		return nil
	})
	if errors.Is(err, errTooManyHeld) {
		p.history.rows = held
		return nil
	} else if err != nil || replaced == nil {
		return err
	}
	if unique, err := p.keyIsUnique(ctx); err != nil || !unique {
		return err
	}
	values := make([]row.Value, len(p.Schema.Columns))
	for _, key := range replaced {
		p.Delete(table.DecodeKey(values, p.Schema.Key, key))
	}
	return nil
}

// keyIsUnique reports whether MySQL forbids two rows with equal keys, which it need not for a declared key.
func (p *pass) keyIsUnique(ctx context.Context) (bool, error) {
	primary, err := p.shards[0].PrimaryKey(ctx, p.conn)
	primary = p.shards[0].KeyAmongShards(primary)
	names := row.Names(p.Schema.Columns)
	return primary != nil && !slices.ContainsFunc(primary, func(name string) bool {
		return !slices.Contains(p.Schema.Key, row.Match(names, name))
	}), err
}

// spellings holds some rows' keys, as they are and as their collations see them.
type spellings struct {
	by           *partial.Matcher
	exact, equal map[string]bool
	key, name    []byte // of the last row given
}

func (s *spellings) encode(values []row.Value) {
	s.key = row.AppendKey(s.key[:0], values, s.by.Columns)
	s.name = s.by.Append(s.name[:0], s.key)
}

func (s *spellings) add(values []row.Value) {
	s.encode(values)
	s.exact[string(s.key)], s.equal[string(s.name)] = true, true
}

func (s *spellings) respells(values []row.Value) bool {
	s.encode(values)
	return s.equal[string(s.name)] && !s.exact[string(s.key)]
}
