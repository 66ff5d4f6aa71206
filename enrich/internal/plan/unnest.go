package plan

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// unnest plans a join whose right side is UNNEST.
func (p *planner) unnest(j *sql.Join, left relation, call *sql.Unnest) (relation, error) {
	if len(call.Args) != 1 {
		return left, unsupported(call.Pos, "UNNEST of several collections at once")
	}
	if err := checkLateral(j, "UNNEST"); err != nil {
		return left, err
	}
	collection, err := p.bind(left, call.Args[0], "UNNEST")
	if err != nil {
		return left, err
	}
	u := &unnest{input: left.node, carried: unmoved(left.node), collection: collection, numbered: call.Ordinality, outer: j.Kind == sql.JoinLeft}
	u.added = elementColumns(collection.Type(), call)
	if u.added == nil {
		return left, call.Args[0].Position().Errorf(problem.BadSQL, "UNNEST takes an ARRAY, a MAP or a MULTISET, not %s", collection.Type())
	}
	if u.numbered {
		u.added = append(u.added, row.Column{Name: "ORDINALITY", Type: row.Type{Kind: row.KindInt, NotNull: !u.outer}})
	}
	right, err := relationOf(&values{out: u.added}).as("", call.Alias)
	if err != nil {
		return left, err
	}
	return p.joinWith(j, left, right, func(on *expr.Expr) (node, error) {
		u.condition = on
		return u, nil
	})
}

// elementColumns returns nil for a type that is not a collection.
func elementColumns(t row.Type, call *sql.Unnest) []row.Column {
	switch {
	case t.Elem == nil:
		return nil
	case t.Kind == row.KindMap:
		return nullable([]row.Column{{Name: "KEY", Type: *t.Key}, {Name: "VALUE", Type: *t.Elem}})
	case t.Elem.Kind == row.KindRow:
		return nullable(slices.Clone(t.Elem.Fields))
	case call.Alias.Name != "":
		return []row.Column{{Name: call.Alias.Name, Type: t.Elem.Nullable()}}
	}
	return []row.Column{{Name: "EXPR$0", Type: t.Elem.Nullable()}}
}

func checkLateral(j *sql.Join, what string) error {
	if j.Kind == sql.JoinRight || j.Kind == sql.JoinFull {
		return j.Errorf(problem.BadSQL, "%s reads the left side's rows, so it cannot be in a %s JOIN", what, j.Kind)
	}
	return nil
}
