package statement

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// A selection gathers the result of a one-off SELECT, holding no more rows than ORDER BY and LIMIT need.
type selection struct {
	query *plan.Query
	rows  [][]row.Value
	size  int
}

func (s *selection) wanted() int {
	if s.query.Limit == nil {
		return maxSelectRows + 1
	}
	return int(min(*s.query.Limit, maxSelectRows+1) + min(s.query.Offset, maxSelectRows+1))
}

func (s *selection) tooLarge() bool { return len(s.rows) > maxSelectRows || s.size > maxSelectBytes }

func (s *selection) enough() bool {
	return s.tooLarge() || (len(s.query.Order) == 0 && len(s.rows) >= s.wanted())
}

func rowBytes(values []row.Value) int { return 16*len(values) + read.TextBytes(values) }

func (s *selection) add(values []row.Value, weight int64) {
	if s.enough() {
		return
	}
	kept := make([]row.Value, len(values))
	row.DecodeRow(kept, row.AppendRow(nil, values))
	for ; weight > 0 && !s.enough(); weight-- {
		s.rows, s.size = append(s.rows, kept), s.size+rowBytes(kept)
		if len(s.rows) >= 2*s.wanted()+operator.BatchRows {
			s.cut()
		}
	}
}

func (s *selection) cut() {
	slices.SortStableFunc(s.rows, s.query.Order.Compare)
	for _, dropped := range s.rows[min(s.wanted(), len(s.rows)):] {
		s.size -= rowBytes(dropped)
	}
	s.rows = s.rows[:min(s.wanted(), len(s.rows))]
}

func (s *selection) finish() ([][]row.Value, error) {
	if s.tooLarge() {
		return nil, problem.New(problem.QueryFailed, "a one-off SELECT may give at most %d rows or %d MB; add a LIMIT, or make it a view and page through its rows", maxSelectRows, maxSelectBytes>>20)
	}
	s.cut()
	rows := [][]row.Value{}
	for _, values := range s.rows[min(s.query.Offset, int64(len(s.rows))):] {
		rows = append(rows, values[:len(s.query.Schema.Columns)])
	}
	return rows, nil
}
