package statement

import (
	"context"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/plan"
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
				s.Results[index].Warnings = []string{"the script is applied, but this SELECT then failed: " + problem.From(err, "").Detail}
			}
		})
		return nil
	}
	rows := selection{query: r.Query}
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
