package statement

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/joinery/joinery/enrich/internal/build"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// The reply to an ERASE is one row. Its count includes the past versions.
var eraseColumns = []row.Column{{Name: "erased", Type: row.BigIntType}, {Name: "past_versions", Type: row.BigIntType}, {Name: "finished", Type: row.BooleanType}}

// erase removes rows from a table and from all that was made of them. Nothing that it stores or says holds the condition.
func (s *Session) erase(stmt *sql.Erase, result *Result) error {
	result.Statement, result.Name = "ERASE", stmt.Table.String()
	table, err := s.erasable(stmt.Table)
	if err != nil {
		return err
	}
	sources := new(catalog.Relation).Sources(nil, s.find)
	condition, err := plan.StoredCondition(stmt.Table, stmt.Where, "the condition of an ERASE", sources, s.Executor.FunctionsIn(s.zone))
	if err != nil {
		return err
	}
	if condition.Volatile() {
		return stmt.Where.Position().Errorf(problem.BadSQL, "the condition of an ERASE must not depend on the clock or on chance, as NOW(), PROCTIME() and RAND() do; write the value out")
	}
	unreached := s.Draft.UnreachedFrom(table)
	found, err := s.Draft.Erase(table, condition)
	if err == nil && found.Any {
		err = s.rebuildErased(found, result)
	}
	if err != nil {
		return err
	}
	reply := []row.Value{row.Int(found.Rows + found.Versions), row.Int(found.Versions), row.Bool(false)}
	result.Columns, result.Rows = eraseColumns, [][]row.Value{reply}
	s.describeErasure(result, table, found, unreached)
	s.Draft.AfterCommit = append(s.Draft.AfterCommit, func(ctx context.Context) { s.purge(ctx, reply, found.Any) })
	return nil
}

func (s *Session) erasable(name sql.ObjectName) (*catalog.Relation, error) {
	r, err := s.find(name)
	switch {
	case err != nil:
		return nil, err
	case r.Kind == catalog.System:
		return nil, name.Errorf(problem.BadSQL, "%s is a system table; its rows go when their events are erased from the table that took them", r.Name)
	case r.Kind == catalog.Monitor:
		return nil, name.Errorf(problem.BadSQL, "%s is a monitor; erase from its tables, which are named %[1]s.TABLE", r.Name)
	case !r.Kind.IsTable():
		return nil, name.Errorf(problem.BadSQL, "%s is a %s; erase from the table that its rows come from, and it follows", r.Name, r.Kind)
	}
	return r, nil
}

func (s *Session) rebuildErased(found build.Erased, result *Result) error {
	isLast := s.position == len(s.Statements)-1 && s.then == nil
	restated, err := s.Draft.RebuildErased(found, isLast, func(next, previous *catalog.Relation) error {
		return s.define(next, previous, *previous.Statement)
	})
	if cause, ok := errors.AsType[*problem.Error](err); ok && cause.Code == problem.BadSQL {
		return cause.Within("nothing is erased: ")
	}
	if len(restated) > 0 {
		result.advise("the rows that an earlier definition of " + catalog.Listed(restated) + " gave are worked out again by the present one")
	}
	return err
}

// describeErasure says what an ERASE does, and what is beyond its reach.
func (s *Session) describeErasure(result *Result, table *catalog.Relation, found build.Erased, unreached build.Unreached) {
	say := func(applies bool, format string, args ...any) {
		if applies {
			result.advise(fmt.Sprintf(format, args...))
		}
	}
	if found.Any {
		counts := fmt.Sprintf("rows: %d", found.Rows)
		if table.Kind != catalog.Stream {
			counts += fmt.Sprintf(", past versions: %d", found.Versions)
		}
		s.Draft.Note(table.Name, "loses what the ERASE matches ("+counts+"); its readers get a reset")
	}
	say(found.Remaining > 0, "%[2]s still has current rows that match (%[1]d), and they stay, since its source owns them; delete or change them there, refresh %[2]s, and run this ERASE again",
		found.Remaining, table.Name)
	say(table.Kind == catalog.Remote, "only the answers that were stored for %s are erased; a row that its source or its cache still has is stored again at its next lookup, so delete it there, refresh %[1]s, and run this ERASE again", table.Name)
	say(table.Link.Source != nil && found.Any, "the source of %s keeps its own copy, which is not read again", table.Name)
	say(len(unreached.Appended) > 0, "what %s has been sent is beyond reach, since it takes no deletes; erase that where it is kept", catalog.Listed(unreached.Appended))
	say(len(unreached.Outlived) > 0, "%s may have rows that Joinery no longer holds, and so cannot delete; erase those where they are kept", catalog.Listed(unreached.Outlived))
	say(len(unreached.Absorbed) > 0 && found.Rows+found.Versions == 0 && !found.Unknown, "%s may hold values from rows of %s that the log no longer has, which cannot be matched; a REBUILD removes those",
		catalog.Listed(unreached.Absorbed), table.Name)
	say(found.Rejections && found.Any, "the records that %s could not read are all removed from %s, since they cannot be matched", table.Name, catalog.FailuresName)
	say(found.Rejections && !found.Any, "%s holds records that %s could not read, which cannot be matched; to remove them all, %s",
		catalog.FailuresName, table.Name, s.Draft.ConsentAdvice())
}

// purge rewrites the files once the script is committed, and completes the reply to its ERASE.
func (s *Session) purge(ctx context.Context, reply []row.Value, isStored bool) {
	err := s.Draft.Purge(ctx)
	reply[2] = row.Bool(err == nil)
	i := slices.IndexFunc(s.Results, func(r Result) bool { return len(r.Rows) == 1 && &r.Rows[0][0] == &reply[0] })
	switch {
	case err == nil || i < 0:
	case isStored || s.db.IsErasing():
		s.Results[i].advise("the erasure is not finished: the values are still in the data folder, because " + err.Error() +
			". It finishes by itself, and no backup is made until then; run this ERASE again to see whether it has")
	default:
		s.Results[i].advise("nothing matches, but values that were deleted earlier may still be in the data folder, because " + err.Error() + "; run this ERASE again")
	}
}
