package split

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/dialect"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/row"
)

// ownIdleTimeout keeps a reader that has no partition, or one that no post has reached lately, from holding the watermark back.
const ownIdleTimeout = 5 * time.Second

// clocks says how a script's stateful queries use each table's event time. All are by the table's name.
type clocks struct {
	// named marks the tables whose time some query needs as a time attribute, and awaited those whose watermark one waits for.
	named, awaited map[string]bool
	// joint marks those that a query waits for together with another.
	joint map[string]bool
}

func clocksOf(relations []*catalog.Relation) clocks {
	c := clocks{map[string]bool{}, map[string]bool{}, map[string]bool{}}
	names := map[uint64]string{}
	for _, r := range relations {
		names[r.ID] = r.Name
	}
	for _, r := range relations {
		if r.Query == nil {
			continue
		}
		if r.Query.NeedsTimeAttribute() {
			c.nameBeneath(r)
		}
		if timeline := r.Program.Timeline; timeline != nil {
			for _, clock := range timeline.Clocks {
				name := names[clock.Scan.Relation]
				c.named[name], c.awaited[name] = true, true
				c.joint[name] = c.joint[name] || len(timeline.Clocks) > 1
			}
		}
	}
	return c
}

func (c clocks) nameBeneath(r *catalog.Relation) {
	c.named[r.Name] = true
	for _, input := range r.Inputs {
		c.nameBeneath(input)
	}
}

func anyMarked(tables []*catalog.Relation, marks map[string]bool) bool {
	return slices.ContainsFunc(tables, func(table *catalog.Relation) bool { return marks[table.Name] })
}

// checkRelayed refuses to send several watermarks through one topic, where the rows of the slowest would be late.
func (c clocks) checkRelayed(r *catalog.Relation) error {
	tables := timedTables(r)
	if !anyMarked(tables, c.awaited) {
		return nil
	}
	for _, table := range tables {
		if IsOnKafka(table) {
			return fmt.Errorf("it waits for the watermark of %s after a lookup; the replicas that make lookups mix the partitions, "+
				"so a backlog would make rows late; use a temporal join, or put the window first and a live join after it", table.Name)
		}
		if table != tables[0] {
			return fmt.Errorf("it waits for the watermarks of %s and %s, which a lookup would make one; put the UNION ALL after the lookups",
				tables[0].Name, table.Name)
		}
	}
	return nil
}

// runsInJobToo reports whether the job must work out a view that stays on the replicas, to get its streams' own watermarks.
// The view's topic would mix those, and a row that the view leaves out would close no window.
func (s *splitter) runsInJobToo(view *catalog.Relation) bool {
	if s.clocks.checkRelayed(view) != nil {
		return true
	}
	if eventTime(view) == "" || !anyMarked(timedTables(view), s.clocks.awaited) || !filters(view) {
		return false
	}
	in := s.dialectInput(view.Statement)
	in.PartName, in.TableName = strconv.Itoa, func(table string, _ []string) string { return table }
	out, err := dialect.Flink(in)
	return err == nil && out.Parts == nil && s.shareSettings(view) == nil
}

// filters reports whether a view, or one beneath it, leaves rows out.
func filters(r *catalog.Relation) bool {
	return r.Query != nil && (r.Query.Filters() || slices.ContainsFunc(r.Inputs, filters))
}

// timing declares the WATERMARK of one of the job's tables, and sets its options, so that it moves as on one server.
func (s *splitter) timing(input *jobInput, mark string) (lines []string, err error) {
	column, table, options := row.QuoteName(eventTime(input.Relation)), timedTables(input.Relation)[0], s.Job.Tables[input.index].Options
	if !s.clocks.awaited[table.Name] {
		return []string{"WATERMARK FOR " + column + " AS " + mark}, nil
	}
	if input.topic != nil && table.Link.Traits.Bounded {
		return nil, fmt.Errorf("it would not hear of the end of %s, and so never close the last windows; take the bound off that table", table.Name)
	}
	arrival := "CURRENT_TIMESTAMP"
	if input.topic != nil && !input.topic.Schema.Keyed() { // so that a rebuild judges each event as it was judged at first
		arrival = row.QuoteName(generatedPrefix + "arrival_" + input.Name)
		lines = append(lines, arrival+" TIMESTAMP_LTZ(3) METADATA FROM 'timestamp' VIRTUAL")
	}
	ahead := table.Source.Watermark.MaxAhead
	if table.Source.Watermark.Time.Type().Kind == row.KindTimestamp {
		arrival, ahead = "CAST("+arrival+" AS TIMESTAMP(3))", ahead-leastOffset(s.first.Statement.Zone)
	}
	latest := fmt.Sprintf("TIMESTAMPADD(SECOND, %d, %s)", int64(math.Ceil(ahead.Seconds())), arrival)
	if ahead > math.MaxInt32*time.Second {
		latest = fmt.Sprintf("TIMESTAMPADD(HOUR, %d, %s)", int64(ahead.Hours()), arrival)
	}
	lines = append(lines, fmt.Sprintf("WATERMARK FOR %[1]s AS CASE WHEN %[1]s <= %[2]s AND %[3]s <= %[2]s THEN %[3]s END", column, latest, mark))
	s.logic = append(s.logic, "arrival")

	options["scan.watermark.emit.strategy"] = "on-event"
	idle := cmp.Or(table.Link.Traits.IdleTimeout, s.first.Statement.Idle)
	switch {
	case input.topic == nil:
		idle = cmp.Or(idle, plan.DefaultPartitionIdle)
	case !s.clocks.joint[table.Name]:
		idle = ownIdleTimeout // with no other watermark to get ahead of it, that makes no row late
	case idle != 0 && idle != link.NeverIdle:
	case input.topic.Ordered:
		return nil, fmt.Errorf("one query needs its events in the order of their posts, and one waits for its watermark together with another's; "+
			"Flink can do both only with an idle timeout, so SET '%s'", catalog.IdleTimeoutKey)
	default:
		options["scan.parallelism"] = "1" // since a reader with no partition would hold the watermark back for ever
	}
	delete(options, link.TableIdleTimeoutOption)
	if idle != 0 && idle != link.NeverIdle {
		options[link.TableIdleTimeoutOption] = fmt.Sprintf("%d ms", idle.Milliseconds())
	}
	return lines, nil
}

// leastOffset returns how far a zone's clocks are ahead of UTC in its winter. The year is fixed, so that a job's text is.
func leastOffset(name string) time.Duration {
	zone, _ := expr.ParseZone(name)
	if zone == nil {
		return 0
	}
	_, january := time.Date(2026, time.January, 1, 0, 0, 0, 0, zone).Zone()
	_, july := time.Date(2026, time.July, 1, 0, 0, 0, 0, zone).Zone()
	return time.Duration(min(january, july)) * time.Second
}
