package plan

// A deduplication that keeps the first row of each key is append-only, so it cannot take that row back when
// its state expires. The key may then come again, so it is unique only for a reader that forgets rows at least as soon.

// dropRepeatingKeys stops a node from claiming a key that can repeat while its rows are kept. They are kept for
// keptFor microseconds, or for ever if that is 0. It returns the shortest life of such a key, or 0.
func (b *builder) dropRepeatingKeys(n node, keptFor int64) (life int64) {
	repeats := func(life int64) bool { return life > 0 && (keptFor == 0 || keptFor > life) }
	switch n := n.(type) {
	case *aggregate, *windowAggregate:
		return 0
	case *scan:
		if repeats(n.source.KeyLife) {
			n.keyRepeats = true
			return n.source.KeyLife
		}
	case *rank:
		if appendOnly(n) && n.end < 0 && len(n.partition) > 0 && repeats(b.ttlOf(n.input)) {
			n.keyRepeats, life = true, b.ttlOf(n.input)
		}
	}
	for _, input := range n.inputs() {
		if below := b.dropRepeatingKeys(input, b.keeps(n, input, keptFor)); life == 0 || (below > 0 && below < life) {
			life = below
		}
	}
	return life
}

// keeps returns how long the rows of an input count in a node's output, given how long those of the output are kept.
func (b *builder) keeps(n, input node, keptFor int64) int64 {
	switch n.(type) {
	case *project, *filter, *lookup, *skipUnchanged:
		return keptFor
	case *join, *semiJoin:
		if !appendOnly(n) && appendOnly(input) {
			return b.ttlOf(input)
		}
	}
	return 0 // for ever is the safe answer
}
