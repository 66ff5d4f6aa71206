package dialect

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/sql"
)

// workaround tells the user how to have Joinery compute something that Flink would get wrong. The replicas can
// compute it only if it comes straight from events.
func (w *writer) workaround(node any) string {
	e, streamed := node.(sql.Expr)
	sql.Walk(e, func(e sql.Expr) bool {
		switch e := e.(type) {
		case *sql.Subquery:
			streamed = false
		case *sql.Call:
			streamed = streamed && e.Over == nil && !w.notes.IsAggregate(e)
		case *sql.Name:
			if r, known := w.notes.Names[e.Pos]; known && r.Cut == nil {
				item, _ := w.find(r, w.selects)
				streamed = streamed && w.isStreamed(item)
			}
		}
		return streamed
	})
	if !streamed {
		return "run this query on a server of its own"
	}
	for _, name := range w.notes.Tables {
		if w.IsDirect(name) {
			return "compute it in an INSERT with no state that copies the rows to another topic, and read that"
		}
	}
	return "compute it in a view with no state, which the replicas run"
}

func (w *writer) isStreamed(item sql.FromItem) bool {
	if source := w.sourceOf(item); source != nil {
		return source.Streamed
	}
	query, _ := w.queryOf(windowed(item))
	s := soleSelect(query)
	return s != nil && len(w.aggregatesOf(s)) == 0 && !slices.ContainsFunc(fromItems(s.From), func(item sql.FromItem) bool { return !w.isStreamed(item) })
}
