package plan

import "github.com/joinery/joinery/enrich/internal/operator"

// Seek returns a listing of those rows of a query that meet a match, or nil if it takes a scan to find them.
func (p *Program) Seek(match operator.Match, inputs operator.InputSeeker) operator.Listing {
	return operator.Seek(p.root, match, inputs)
}

// NeedsSpellings reports whether Seek can need the exact texts that meet a match under its collations.
func (p *Program) NeedsSpellings(match operator.Match, inputs func(relation uint64, match operator.Match) bool) bool {
	return operator.NeedsSpellings(p.root, match, inputs)
}

// Matches gives, by input, what its rows must meet to count in the result. It leaves out an input that is used more than
// once, and all if the query goes by time, since every row moves a watermark, or by the order of rows, which an index changes.
func (q *Query) Matches() map[uint64]operator.Match {
	if anyNode(q.root, func(n node) bool { return n.traits().timing != untimed || n.traits().needsOrder() }) {
		return nil
	}
	matches, uses := map[uint64]operator.Match{}, map[uint64]int{}
	var walk func(n node, wanted operator.Match)
	walk = func(n node, wanted operator.Match) {
		var ofInputs operator.Match
		switch n := n.(type) {
		case *scan:
			matches[n.source.ID] = wanted
			uses[n.source.ID]++
		case *lookup:
			uses[n.table.ID]++
		case *filter:
			ofInputs = append(operator.MatchOf(n.condition), wanted...)
		case *project:
			ofInputs = wanted.Before(n.exprs)
		case *union:
			ofInputs = wanted
		}
		for _, input := range n.inputs() {
			walk(input, ofInputs)
		}
	}
	walk(q.root, nil)
	for id, count := range uses {
		if count > 1 {
			delete(matches, id)
		}
	}
	return matches
}
