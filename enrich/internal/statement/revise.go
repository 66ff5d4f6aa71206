package statement

import (
	"fmt"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/problem"
)

// RebuildOutdated rebuilds the queries whose stored state does not fit their plan, and those that read them. Any that
// would lose rows is stopped instead. It must run before anything is written, or such a query would miss that.
func (x *Executor) RebuildOutdated() error {
	ordered := x.DB.Catalog().Ordered
	if !slices.ContainsFunc(ordered, func(r *catalog.Relation) bool { return r.Outdated }) {
		return nil
	}
	_, err := x.redefine(x.DB.Context(), func(s *Session) (bool, error) {
		s.Draft.Unattended = true
		for _, r := range ordered {
			if r.Outdated || s.Draft.IsStale(r) {
				if err := s.rebuildOrStop(r); err != nil {
					return false, err
				}
			}
		}
		return true, nil
	})
	return err
}

func (s *Session) rebuildOrStop(previous *catalog.Relation) error {
	next, def := *previous, *previous.Statement
	err := s.Draft.Attempt(func() error { return s.define(&next, previous, def) })
	if err == nil {
		s.db.Logger.Info("brought a stored query up to date", string(previous.Kind.Class()), previous.Name)
		return nil
	}
	next, def.Stopped = *previous, problem.From(err, "").Detail
	s.db.Logger.Warn("stopping a stored query that cannot be rebuilt", string(previous.Kind.Class()), previous.Name, "error", err)
	return s.define(&next, previous, def)
}

// ReviseQueries rebuilds the queries that have started on the former functions. One that cannot be rebuilt stays
// on them, and is tried again at the next start.
func (x *Executor) ReviseQueries() {
	var names []string
	for _, r := range x.DB.Catalog().Ordered {
		if r.Statement != nil && r.Statement.Former && !r.IsStopped() {
			names = append(names, r.Name)
		}
	}
	// Together, a query that reads another is rebuilt only once, and a sink is sent only the net changes.
	if len(names) == 0 || x.revise(names...) == nil {
		return
	}
	for _, name := range names {
		if err := x.revise(name); err != nil {
			err = fmt.Errorf("%s still compares text or calls a function as an earlier release did, and must be defined again: %w", name, err)
			x.DB.Logger.Warn("cannot rebuild a stored query", "error", err)
			if r := x.DB.Catalog().ByName[name]; r.Kind == catalog.View { // a sink's error is about its deliveries
				r.Runtime.SetError(err)
			}
		}
	}
}

// revise defines queries again, as CREATE OR REPLACE VIEW would. Each must come after those that it reads.
func (x *Executor) revise(names ...string) error {
	_, err := x.redefine(x.DB.Context(), func(s *Session) (bool, error) {
		for _, name := range names {
			if err := s.revise(s.Draft.Relations[name]); err != nil {
				return false, err
			}
		}
		return true, nil
	})
	if err == nil {
		x.DB.Logger.Info("rebuilt stored queries, since their comparisons or functions now give other results", "queries", names)
	}
	return err
}

func (s *Session) revise(previous *catalog.Relation) error {
	next, def := *previous, *previous.Statement
	def.Former = false
	if err := s.define(&next, previous, def); err != nil {
		return err
	}
	if slices.Equal(next.Statement.State, previous.Statement.State) {
		return nil
	}
	// Nobody has asked for this rebuild, so even an append-only query must not lose the state that expired events made.
	return s.Draft.CheckRetained(&next)
}
