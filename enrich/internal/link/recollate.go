package link

import (
	"errors"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
)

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
