package link

import (
	"context"
	"errors"
	"sync"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/problem"
)

// indexes holds those of one link, by their columns. Queries that use the same columns share an index, and so a request's answers.
type indexes struct{ known sync.Map }

func (x *indexes) finder(table *catalog.Relation, columns []int) (operator.Finder, error) {
	if known, ok := x.known.Load(operator.IndexName(columns)); ok {
		return known.(operator.Finder), nil
	}
	index, err := table.Link.Lookup.Index(table.Stored, columns)
	if err != nil {
		return nil, table.Link.SafeError(err, problem.BadSQL)
	}
	known, _ := x.known.LoadOrStore(operator.IndexName(columns), &operator.Remote{Index: remoteIndex{index, table}, Table: table.ID, Columns: operator.IndexName(columns)})
	return known.(operator.Finder), nil
}

// remoteIndex is a connector's index whose errors are safe to show, and set the table's status.
type remoteIndex struct {
	index connector.Index
	table *catalog.Relation
}

func (x remoteIndex) Find(ctx context.Context, request connector.Request, found func(int, []byte)) error {
	err := x.index.Find(ctx, request, found)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if change, ok := errors.AsType[*connector.Recollated](err); ok {
		return &Recollation{lookupProblem(x.table.Link, x.table.Name, err), x.table, change}
	} else if err != nil {
		err = lookupProblem(x.table.Link, x.table.Name, err)
	}
	Report(x.table, "lookup", err)
	return err
}

func (x remoteIndex) FindCached(request connector.Request, found func(int, []byte), missed []int) []int {
	cache, caches := x.index.(connector.CachingIndex)
	if !caches {
		for i := range request.Keys {
			missed = append(missed, i)
		}
		return missed
	}
	missed = cache.FindCached(request, found, missed)
	if len(missed) == 0 {
		Report(x.table, "lookup", nil)
	}
	return missed
}

func lookupProblem(l *catalog.Link, table string, err error) error {
	return problem.New(problem.LookupUnanswered, "looking up %s: %s", table, l.SafeError(err, problem.LookupUnanswered).Detail)
}

// A Recollation is a change of collations that a lookup has met. It can be followed only with no gate or draft held.
type Recollation struct {
	error
	table  *catalog.Relation
	change *connector.Recollated
}

func (r *Recollation) Unwrap() error { return r.error }

// maxRecollations bounds the tables that one request follows. Past it, the request is refused, and the next goes on.
const maxRecollations = 8

// A Recollator defines a table again with its source's new collations. The function that it returns refreshes the table.
type Recollator func(table *catalog.Relation, change *connector.Recollated) (refresh func(), err error)

// Following runs work, and runs it again after each change of collation that it meets. Work that fails must leave nothing behind.
func (recollate Recollator) Following(work func() error) error {
	for followed := 0; ; followed++ {
		err := work()
		met, ok := errors.AsType[*Recollation](err)
		if !ok || followed == maxRecollations {
			return err
		}
		if _, err = recollate(met.table, met.change); err != nil {
			err = lookupProblem(met.table.Link, met.table.Name, err)
		}
		Report(met.table, "lookup", err)
		if err != nil {
			return err
		}
	}
}
