package plan

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// rank gives the first rows of each partition and, unless pruning has dropped it, their number.
type rank struct {
	input     node
	partition []int
	order     operator.Order
	function  string // a key of numberings
	limit     int64
	numbered  bool
	lastWins  bool
	// end is the column of the window's end, if the partitions are windows; otherwise -1.
	end int
	// deduplicates marks one row for each partition, chosen by time. The other fields say how.
	deduplicates bool `plan:"-"`
	// each is set by readVersions.
	each bool
	// keyRepeats is set when the query is built, by dropRepeatingKeys.
	keyRepeats bool `plan:"-"`
	// clause is what the user wrote, such as "LIMIT".
	clause string `plan:"-"`
}

var numberings = map[string]operator.Numbering{"ROW_NUMBER": operator.RowNumber, "RANK": operator.SparseRank, "DENSE_RANK": operator.DenseRank}

const unlimited = math.MaxInt64

func (r *rank) inputs() []node { return []node{r.input} }
func (r *rank) width() int     { return len(r.input.columns()) }

func (r *rank) traits() traits {
	t := traits{flow: holdsState, timing: untimed, oneForOne: true, needsEventTime: r.deduplicates && len(r.order) > 0}
	if r.end >= 0 {
		t.timing = byWatermark
	}
	if _, sorted := below(r.input, projects).(*timeSort); r.deduplicates && len(r.order) == 0 && !sorted {
		t.byArrival = r.function + " by processing time"
	}
	return t
}

func (r *rank) columns() []row.Column {
	if !r.numbered {
		return r.input.columns()
	}
	return append(slices.Clip(r.input.columns()), row.Column{Name: r.function, Type: row.Type{Kind: row.KindBigInt, NotNull: true}})
}

func (r *rank) keys() [][]int {
	switch keys := r.input.keys(); {
	case r.function != "ROW_NUMBER", r.keyRepeats:
		return keys
	case r.limit <= 1:
		return append([][]int{append([]int{}, r.partition...)}, keys...)
	case r.numbered:
		return append([][]int{append(slices.Clip(r.partition), r.width())}, keys...)
	default:
		return keys
	}
}

// keepsLeadersOnly reports whether a row that has fallen behind can never move up again.
func (r *rank) keepsLeadersOnly() bool {
	return appendOnly(r.input) && r.function == "ROW_NUMBER"
}

func (r *rank) updates() Updates {
	if r.keepsLeadersOnly() && (r.end >= 0 || (len(r.order) == 0 && !r.lastWins)) {
		return Updates{}
	}
	return UpdatedBy(r.clause)
}

func (r *rank) role(column int) Role {
	if column == r.width() {
		return Plain
	}
	if role := roleOf(r.input, column); r.end >= 0 || (r.deduplicates && role.isTime()) {
		return role
	}
	return Plain
}

func (r *rank) describe() string {
	input, order := row.Names(r.input.columns()), make([]string, len(r.order))
	for i, key := range r.order {
		order[i] = input[key.Column] + describeDirection(key)
	}
	text := fmt.Sprintf("Rank %s partition=[%s] order=[%s]", r.function, columnNames(input, r.partition), strings.Join(order, ", "))
	for _, note := range []struct {
		holds bool
		text  string
	}{{r.limit != unlimited, fmt.Sprint(" limit=", r.limit)}, {r.lastWins, " last wins"}, {r.numbered, " numbered"}, {r.end >= 0, " by window"}} {
		if note.holds {
			text += note.text
		}
	}
	return text
}

func (r *rank) prune(need []bool) (node, moves) {
	inputNeed, next := needing(need[:r.width()], r.partition...), *r
	for _, key := range r.order {
		inputNeed[key.Column] = true
	}
	var moved moves
	next.input, moved = narrow(r.input, inputNeed)
	next.partition, next.order = moved.columns(r.partition), slices.Clone(r.order)
	for i := range next.order {
		next.order[i].Column = moved[next.order[i].Column]
	}
	if r.end >= 0 {
		next.end = moved[r.end]
	}
	next.numbered = r.numbered && need[r.width()]
	if next.numbered {
		return &next, append(moved, next.width())
	}
	return &next, append(moved, -1)[:len(need)]
}

func (r *rank) build(b *builder) built {
	op := &operator.Rank{
		Input: b.input(r.input), Width: r.width(), Partition: r.partition, Order: r.order, Numbering: numberings[r.function], Limit: r.limit,
		Numbered: r.numbered, LastWins: r.lastWins, Each: r.each, AppendOnly: appendOnly(r), End: r.end, Late: &b.LateRows,
	}
	purpose := fmt.Sprintf("ranked %d by %d in order of %d", r.width(), len(r.partition), len(r.order))
	large := r.limit > operator.MaxListedLeaders
	if !r.keepsLeadersOnly() {
		op.Sorted = &operator.Trees{Roots: b.state(RankState, "%s roots", purpose), Nodes: b.state(RankState, "%s nodes", purpose), Counted: large}
		if large && op.Numbering == operator.DenseRank {
			op.Peers = b.trees("peers", true)
		}
		op.Expired = b.expiredLeaders(r)
		if op.Expired != nil {
			op.Expired.Counted = large
		}
		return built{op: op}
	}
	op.Leaders = b.state(RankState, "%s leaders", purpose)
	if large {
		op.Overflow = b.trees("leaders", true)
	}
	if r.end >= 0 {
		op.Timers, op.Zone = b.timers("rank", b.watermarks(r.input)...), windowZone(r.input)
		return built{op: op, mark: op.Timers.Output(0)}
	}
	if ttl := b.ttlOf(r.input); ttl > 0 && len(r.partition) > 0 {
		op.Idle = b.chain("idle", operator.IdleFor(ttl))
	}
	return built{op: op}
}

// timeSort gives rows in order of event time, as the watermark reaches them.
type timeSort struct {
	input node
	time  int
	// Flink's deduplication drops a row before the watermark, and its sort one that is not after the last given.
	deduplicating bool
}

func newTimeSort(input node, time int, deduplicating bool) *timeSort {
	inlineViews(input)
	return &timeSort{input, time, deduplicating}
}

func (h *timeSort) columns() []row.Column { return h.input.columns() }
func (h *timeSort) inputs() []node        { return []node{h.input} }
func (h *timeSort) traits() traits        { return traits{flow: holdsState, timing: byWatermark} }
func (h *timeSort) keys() [][]int         { return h.input.keys() }
func (h *timeSort) updates() Updates      { return Updates{} }
func (h *timeSort) role(column int) Role  { return roleOf(h.input, column) }
func (h *timeSort) describe() string      { return "Sort time=" + row.Names(h.columns())[h.time] }

func (h *timeSort) prune(need []bool) (node, moves) {
	input, moved := narrow(h.input, needing(need, h.time))
	return &timeSort{input, moved[h.time], h.deduplicating}, moved
}

func (h *timeSort) build(b *builder) built {
	input, mark := b.timedInput(h.input, h.time, EventTime)
	op := &operator.TimeSort{
		Input: input, In: operator.NewShape(h.columns()), Time: h.time, Lenient: h.deduplicating,
		Timers: b.timers(fmt.Sprintf("sort %d", len(h.columns())), mark), Late: &b.LateRows,
	}
	if !h.deduplicating {
		op.Given = b.state(WindowState, "sorted up to")
	}
	return built{op: op, mark: op.Timers.Output(0)}
}
