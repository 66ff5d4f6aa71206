package plan

import "slices"

// traits are the facts about a node on which the planner's general rules depend. Every node must state its flow
// and timing, which have no usable zero value.
type traits struct {
	flow   flow
	timing timing
	// volatile says that the same input may give another result next time.
	volatile bool
	// oneForOne says that an event gives at most one row, so that late rows can be counted as late events.
	oneForOne bool
	// joinKey is the key by which a join matches rows.
	joinKey equalities
	// byArrival names a part of the node whose result depends on the order in which rows arrive, if there is one.
	byArrival string
	// needsEventTime says that Flink requires a time attribute of its input, even if the node waits for no watermark.
	needsEventTime bool
}

// A flow says how a node's output follows from its input.
type flow uint8

const (
	originates flow = iota + 1 // it has no input
	projects                   // it computes one row from each
	filters                    // it passes on some rows unchanged
	extends                    // it joins each row to what it finds for that row alone
	regroups                   // it gives each row once for each window or grouping set that holds it
	merges                     // it passes on the rows of several inputs
	reweighs                   // it has no state, but no rule may look through it
	holdsState                 // its output depends on earlier rows
)

// A timing says what a node waits for. One that waits must return a watermark from build.
type timing uint8

const (
	untimed timing = iota + 1
	// byWatermark requires that inlineViews is called on the node when it is made.
	byWatermark
	byProcessingTime
)

func timingOf(clock Role) timing {
	if clock == ProcessingTime {
		return byProcessingTime
	}
	return byWatermark
}

// below returns the first node, from n downwards, that has none of the given flows.
func below(n node, flows ...flow) node {
	for slices.Contains(flows, n.traits().flow) {
		n = n.inputs()[0]
	}
	return n
}

// scanBelow returns the scan that n reaches through the given flows alone, or nil.
func scanBelow(n node, flows ...flow) *scan {
	s, _ := below(n, flows...).(*scan)
	return s
}

// all lists the nodes of a type in a tree, each before its inputs.
func all[N node](root node) (found []N) {
	if n, ok := root.(N); ok {
		found = append(found, n)
	}
	for _, input := range root.inputs() {
		found = append(found, all[N](input)...)
	}
	return found
}

func anyNode(n node, wanted func(node) bool) bool {
	return wanted(n) || slices.ContainsFunc(n.inputs(), func(input node) bool { return anyNode(input, wanted) })
}

func isVolatile(n node) bool { return n.traits().volatile }

// isMemoized reports whether a step must store its outcomes, since a retraction could not work them out again.
func isMemoized(n node) bool { return isVolatile(n) && !appendOnly(n) }
