package statement

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// IndexKeys builds the key indexes that a data folder lacks. If it cannot, reads by those keys scan until the next start.
func (x *Executor) IndexKeys() {
	current := x.DB.Catalog().Edit()
	lacking := slices.DeleteFunc(slices.Clone(current.Base.Ordered), func(r *catalog.Relation) bool {
		index := current.KeyIndexOf(r)
		return index != nil && !index.IsStopped() || len(r.CollatedKey()) == 0
	})
	if len(lacking) == 0 {
		return
	}
	x.DB.Logger.Info("indexing keys that have a collation", "count", len(lacking))
	_, err := x.redefine(x.DB.Context(), func(s *Session) (bool, error) {
		for _, r := range lacking {
			if err := s.indexKey(s.Draft.Relations[r.Name]); err != nil {
				return false, err
			}
		}
		return true, nil
	})
	if err != nil {
		x.DB.Logger.Warn("cannot index keys that have a collation, so a SELECT by such a key scans", "error", err)
	}
}

// indexChangedKeys follows replanStale, and brings the key indexes of all that the script has defined up to date.
func (s *Session) indexChangedKeys() error {
	for _, name := range s.Draft.Names() {
		if r := s.Draft.Relations[name]; r != s.Draft.Base.ByName[name] {
			if err := s.indexKey(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// indexKey creates, plans again or drops the key index of a relation, which may be nil.
func (s *Session) indexKey(r *catalog.Relation) error {
	if r == nil {
		return nil
	}
	previous, isNeeded := s.Draft.KeyIndexOf(r), len(r.CollatedKey()) > 0
	switch {
	case previous == nil && !isNeeded:
		return nil
	case previous == nil:
	case !previous.IsKeyIndex(): // a script has taken its name
		return nil
	case !isNeeded:
		return s.Draft.Remove(previous, false)
	case !previous.IsStopped() && !s.Draft.IsStale(previous):
		return nil
	}
	index := &catalog.Relation{Definition: catalog.NewKeyIndex(r)}
	return s.define(index, previous, catalog.QueryDefinition{SQL: index.Indexed.Query()})
}

func errKeyIndex(name sql.ObjectName, index *catalog.Relation) error {
	return name.Errorf(problem.BadSQL, "%s is the index that Joinery keeps on the key of %s, and no statement acts on it", index.Name, index.Indexed.On)
}
