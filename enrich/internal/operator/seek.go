package operator

import (
	"bytes"
	"slices"

	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// To seek is to list the rows of a Match by their keys in the state. A seek gives every row that matches and may give
// others of the output. It gives them at the positions that Rows does, so a reader can page through either.

// A Listing emits rows as Lister.Rows does.
type Listing func(rd *ReadContext, emit Emit)

// An InputSeeker is Seek for a table or view that a query reads.
type InputSeeker func(relation uint64, match Match) Listing

// Seek returns a listing of the rows of a match, or nil if it takes a scan to find them.
// An append-only operator has none, since it may have let go of rows that it has given.
func Seek(op Operator, match Match, inputs InputSeeker) Listing {
	switch op := op.(type) {
	case Scan:
		return inputs(op.Relation, match)
	case *Pipe:
		return op.seek(match, inputs)
	case *Shared:
		return Seek(op.Operator, match, inputs)
	case *Memo:
		return op.seek(match, inputs)
	case *Union:
		return op.seek(match, inputs)
	case *Retain:
		return op.seek(match, inputs)
	case *Aggregate:
		return underKeys(match.within(0, len(op.Key)), firstColumns(len(op.Key)), op.Rows)
	case *Rank:
		if !op.AppendOnly {
			return underKeys(match, op.Partition, op.Rows)
		}
	case *Join:
		if !op.AppendOnly {
			return op.seek(match, inputs)
		}
	case *SemiJoin:
		if !op.AppendOnly {
			return op.seek(match, inputs)
		}
	}
	return nil
}

// NeedsSpellings reports whether Seek can come to a key that a match does not decide, because of its collations.
// inputs says the same of a table or view that the operator reads.
func NeedsSpellings(op Operator, match Match, inputs func(relation uint64, match Match) bool) bool {
	in := func(op Operator, match Match) bool { return len(match) > 0 && NeedsSpellings(op, match, inputs) }
	inSide := func(side *JoinSide, first int) bool {
		own := match.within(first, side.In.Width)
		return !side.Key.decidesAll(own) || in(side.Input, own)
	}
	switch op := op.(type) {
	case Scan:
		return inputs(op.Relation, match)
	case *Pipe:
		return in(op.Input, before(op.Step, match))
	case *Shared:
		return in(op.Operator, match)
	case *Memo:
		return in(op.Input, op.before(match))
	case *Union:
		return slices.ContainsFunc(op.Branches, func(branch Operator) bool { return in(branch, match) })
	case *Retain:
		return match.NeedsSpellingsOf(op.Key) || in(op.Input, match)
	case *Aggregate:
		return match.NeedsSpellingsOf(firstColumns(len(op.Key)))
	case *Rank:
		return !op.AppendOnly && match.NeedsSpellingsOf(op.Partition)
	case *Join:
		return !op.AppendOnly && (inSide(&op.Sides[0], 0) || inSide(&op.Sides[1], op.Sides[0].In.Width))
	case *SemiJoin:
		return !op.AppendOnly && inSide(&op.Sides[0], 0)
	}
	return false
}

func firstColumns(count int) []int {
	columns := make([]int, count)
	for i := range columns {
		columns[i] = i
	}
	return columns
}

// SeekTable is Seek for a map that has each row under its key.
func SeekTable(rows *store.Map, schema *row.Schema, match Match) Listing {
	return underKeys(match, schema.Key, func(rd *ReadContext, emit Emit) {
		out := rd.Batch(len(schema.Columns))
		rd.scan(rows, func(_, encoded []byte) {
			row.DecodeRow(out.Add(1), encoded)
			flush(out, emit)
		})
		rd.Release(out)
	})
}

// underKeys narrows a listing that scans one map, whose keys are some columns. It returns nil unless the match settles those.
func underKeys(match Match, columns []int, list Listing) Listing {
	find := match.finder(keyOfColumns(columns))
	if find == nil {
		return nil
	}
	return func(rd *ReadContext, emit Emit) {
		if keys, few := find(&rd.Env); few {
			rd.listOnly(keys, list, emit)
		} else {
			list(rd, emit)
		}
	}
}

// listOnly runs a listing whose scan visits only some keys, which are in order.
func (rd *ReadContext) listOnly(keys [][]byte, list Listing, emit Emit) {
	if len(keys) > 0 {
		rd.only = keys
		list(rd, emit)
		rd.only = nil
	}
}

// scanKeys is View.Scan from rd.From on, for the keys that listOnly has chosen if it has.
func (rd *ReadContext) scanKeys(m *store.Map, visit func(key, value []byte) bool) {
	if rd.only == nil {
		rd.Snapshot[m].Scan(rd.From, visit)
		return
	}
	first, _ := slices.BinarySearchFunc(rd.only, rd.From, bytes.Compare)
	for _, key := range rd.only[first:] {
		if value := rd.get(m, key); value != nil && !visit(key, value) {
			return
		}
	}
}

// before returns what a match on a step's output says of its input.
func before(step Step, match Match) Match {
	switch step := step.(type) {
	case *Filter, SkipUnchanged, Repeat:
		return match
	case *Project:
		return match.Before(step.Outputs.exprs)
	case *Unnest:
		return match.Before(step.Carried.exprs)
	}
	return nil
}

func (p *Pipe) seek(match Match, inputs InputSeeker) Listing {
	input := Seek(p.Input, before(p.Step, match), inputs)
	if input == nil {
		return nil
	}
	return func(rd *ReadContext, emit Emit) {
		input(rd, func(in *row.Batch) { p.Step.Transform(&rd.Env, in, emit) })
	}
}

func (r *Memo) before(match Match) Match {
	switch step := r.Step.(type) {
	case *Pipe:
		return before(step.Step, match)
	case *Lookup:
		return match.Before(step.Carried.exprs)
	}
	return nil
}

// seek finds the input's rows first, since the outcomes are stored under those.
func (r *Memo) seek(match Match, inputs InputSeeker) Listing {
	input := Seek(r.Input, r.before(match), inputs)
	if input == nil {
		return nil
	}
	return func(rd *ReadContext, emit Emit) {
		var keys [][]byte
		if rd.gather(input, func(values []row.Value) { keys = append(keys, row.AppendRow([]byte{}, values)) }) {
			rd.listOnly(sortedDistinct(keys), r.Rows, emit)
		} else {
			r.Rows(rd, emit)
		}
	}
}

// gather visits all the rows of a listing, whatever rd.From is. It reports false if they are too many to seek by.
func (rd *ReadContext) gather(list Listing, visit func(values []row.Value)) (few bool) {
	from, rows := rd.From, 0
	rd.From = nil
	list(rd, func(in *row.Batch) {
		for i := range in.Len() {
			visit(in.Row(i))
		}
		rows += in.Len()
		rd.Stopped = rows > MaxSeekKeys
	})
	rd.From, rd.Stopped = from, false
	if rows > MaxSeekKeys {
		rd.requireSnapshot()
	}
	return rows <= MaxSeekKeys
}

func (u *Union) seek(match Match, inputs InputSeeker) Listing {
	branches := make([]Listing, len(u.Branches))
	for i, branch := range u.Branches {
		branches[i] = Seek(branch, match, inputs)
		if branches[i] == nil {
			return nil
		}
	}
	return func(rd *ReadContext, emit Emit) { listInTurn(rd, branches, emit) }
}

func (r *Retain) seek(match Match, inputs InputSeeker) Listing {
	if r.Key == nil {
		return nil
	}
	held := underKeys(match, r.Key, r.HeldRows)
	if held == nil {
		return nil
	}
	input := Seek(r.Input, match, inputs)
	if input == nil {
		return nil
	}
	return func(rd *ReadContext, emit Emit) { listInTurn(rd, []Listing{input, held}, emit) }
}
