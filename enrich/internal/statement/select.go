package statement

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// The bounds on a one-off SELECT. Its working state spills to disk like any other.
const (
	maxSelectRows  = 1_000_000
	maxSelectBytes = 256 << 20
	maxSelectTime  = 2 * time.Minute
)

// onlySelects reports whether the script is one SELECT, with at most its settings.
func (s *Session) onlySelects() bool {
	selects := 0
	for _, statement := range s.Statements {
		switch statement.(type) {
		case *sql.QueryStatement:
			selects++
		case *sql.Set, *sql.Reset, *sql.Use:
		default:
			return false
		}
	}
	return selects == 1
}

// explainPaths says how a SELECT finds the rows of each input that it need not scan.
func (s *Session) explainPaths(query *catalog.Relation) (lines []string) {
	paths := s.Draft.PathsOf(query)
	for _, input := range query.Inputs {
		path := paths[input.ID]
		if path == nil {
			continue
		}
		var indexes []string
		for _, index := range path.Indexes {
			if !index.IsKeyIndex() {
				indexes = append(indexes, "the index "+index.Name)
			}
		}
		lines = append(lines, "Finds the rows of "+input.Name+" by "+cmp.Or(catalog.Listed(indexes), "key"))
	}
	return lines
}

func (s *Session) planOneOff(query *sql.Query) (*catalog.Relation, error) {
	r := &catalog.Relation{}
	var err error
	r.Query, err = plan.OneOff(query, r.Sources(nil, s.scope().Finding(s.Input)), s.Executor.FunctionsIn(s.zone))
	return r, err
}

func (s *Session) selectOnce(stmt *sql.QueryStatement, result *Result) error {
	r, err := s.planOneOff(stmt.Query)
	if err != nil {
		return err
	}
	for _, input := range r.Inputs {
		if err := s.Executor.Policy.AdmitSelect(input); err != nil {
			return err
		}
	}
	result.Statement, result.Columns, result.Rows = "SELECT", r.Query.Schema.Columns, [][]row.Value{}
	if s.batch {
		if postponed, err := s.postpone(stmt, r); postponed || err != nil {
			return err
		}
	}
	if s.Draft.Dry {
		return nil
	}
	needsStart, err := s.Draft.CheckRead(r)
	if err != nil {
		return err
	}
	if needsStart || s.Draft.DefersRowsFor(func(target *catalog.Relation) bool { return r.DependsOn(target.Name) }) {
		// It must see rows that exist only once the script is committed, when it is too late to refuse the script.
		index := len(s.Results) - 1
		s.Draft.AfterCommit = append(s.Draft.AfterCommit, func(ctx context.Context) {
			if later, err := s.selectLater(ctx, stmt); err == nil {
				s.Results[index] = later
			} else {
				s.Results[index].advise("the script is applied, but this SELECT then failed: " + problem.From(err, "").Detail)
			}
		})
		return nil
	}
	rows := selection{query: r.Query, keep: s.Draft.KeepResult, rows: result.Rows}
	if err := s.Draft.Evaluate(r, s.selectTimeout(), commit.EachRow(rows.add), rows.enough); err != nil {
		return err
	}
	result.Rows, err = rows.finish()
	return err
}

// selectTimeout is 0, for none, in a trusted script.
func (s *Session) selectTimeout() time.Duration {
	if s.Script.Trusted {
		return 0
	}
	return maxSelectTime
}

// A selection gathers the result of a one-off SELECT, holding no more rows than ORDER BY and LIMIT need.
type selection struct {
	query *plan.Query
	// keep counts the memory that the rows take, and reports false if there is no room.
	keep    func(bytes int64) bool
	refused bool
	rows    [][]row.Value
	size    int
}

func (s *selection) wanted() int {
	if s.query.Limit == nil {
		return maxSelectRows + 1
	}
	return int(min(*s.query.Limit, maxSelectRows+1) + min(s.query.Offset, maxSelectRows+1))
}

func (s *selection) tooLarge() bool { return len(s.rows) > maxSelectRows || s.size > maxSelectBytes }

func (s *selection) enough() bool {
	return s.refused || s.tooLarge() || (len(s.query.Order) == 0 && len(s.rows) >= s.wanted())
}

func (s *selection) add(values []row.Value, weight int64) {
	if s.enough() {
		return
	}
	kept := make([]row.Value, len(values))
	row.DecodeRow(kept, row.AppendRow(nil, values))
	for ; weight > 0 && !s.enough(); weight-- {
		s.rows, s.size = append(s.rows, kept), s.size+read.RowBytes(kept)
		s.refused = !s.keep(read.ResultBytes(kept))
		if len(s.rows) >= 2*s.wanted()+operator.BatchRows {
			s.keep(-s.cut())
		}
	}
}

// cut sorts the rows and drops those that are not wanted. It returns the memory that this frees.
func (s *selection) cut() (freed int64) {
	slices.SortStableFunc(s.rows, s.query.Order.Compare)
	for _, dropped := range s.rows[min(s.wanted(), len(s.rows)):] {
		s.size -= read.RowBytes(dropped)
		freed += read.ResultBytes(dropped)
	}
	s.rows = s.rows[:min(s.wanted(), len(s.rows))]
	return freed
}

func (s *selection) finish() ([][]row.Value, error) {
	if s.tooLarge() {
		return nil, problem.New(problem.QueryFailed, "a one-off SELECT may give at most %d rows or %d MB; add a LIMIT, or make it a view and page through its rows", maxSelectRows, maxSelectBytes>>20)
	}
	s.cut()
	rows := s.rows[min(s.query.Offset, int64(len(s.rows))):]
	for i, values := range rows {
		rows[i] = values[:len(s.query.Schema.Columns)]
	}
	return rows, nil
}
