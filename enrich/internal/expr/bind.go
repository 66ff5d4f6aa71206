package expr

import (
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Binder turns syntax into typed expressions.
type Binder struct {
	Functions *Registry
	// Resolve is offered every node before its children, and returns nil, nil to leave one to the Binder.
	Resolve func(e sql.Expr) (*Expr, error)
	// Bound, if set, is told what each node has become.
	Bound func(sql.Expr, *Expr)
}

// Bind types e. An error is a *problem.Error that points at the node at fault.
func (b *Binder) Bind(e sql.Expr) (*Expr, error) {
	bound, err := b.bind(e)
	if err != nil {
		return nil, e.Position().Place(err)
	}
	if b.Bound != nil {
		b.Bound(e, bound)
	}
	return bound, nil
}

func (b *Binder) bind(e sql.Expr) (*Expr, error) {
	if b.Resolve != nil {
		if resolved, err := b.Resolve(e); resolved != nil || err != nil {
			return resolved, err
		}
	}
	switch e := e.(type) {
	case *sql.Literal:
		return bindLiteral(e)
	case *sql.Interval:
		return bindInterval(e)
	case *sql.Call:
		return b.bindCall(e)
	case *sql.Case:
		return b.bindCase(e)
	case *sql.Cast:
		operand, err := b.Bind(e.Expr)
		if err != nil {
			return nil, err
		}
		if e.Try {
			return b.Functions.convert(TryCast, operand, e.Type)
		}
		return b.Functions.Cast(operand, e.Type)
	case *sql.Field:
		operand, err := b.Bind(e.Expr)
		if err != nil {
			return nil, err
		}
		return Field(operand, e.Name)
	case *sql.Name:
		return nil, badSQL("there is no column %s here", e)
	default:
		return nil, problem.New(problem.Unsupported, "a subquery is not supported here")
	}
}

func (b *Binder) bindCall(e *sql.Call) (*Expr, error) {
	f, err := b.Functions.find(e.Name)
	if err != nil {
		return nil, err
	}
	if e.Distinct || e.Star || e.Filter != nil || e.OrderBy != nil || e.Separator != nil || e.Over != nil || e.Nulls != "" {
		return nil, badSQL("%s is not an aggregate, so it takes no *, DISTINCT, FILTER, ORDER BY, SEPARATOR, IGNORE NULLS or OVER", e.Name)
	}
	args := make([]*Expr, len(e.Args))
	for i, arg := range e.Args {
		if args[i], err = b.Bind(arg); err != nil {
			return nil, err
		}
	}
	return b.Functions.apply(f, args)
}

func (b *Binder) bindCase(e *sql.Case) (*Expr, error) {
	var (
		operand *Expr
		args    []*Expr
		err     error
	)
	if e.Operand != nil {
		if operand, err = b.Bind(e.Operand); err != nil {
			return nil, err
		}
	}
	for _, branch := range e.Whens {
		when, err := b.Bind(branch.When)
		if err == nil && operand != nil {
			when, err = b.Functions.Apply("=", operand, when)
		}
		if err != nil {
			return nil, err
		}
		then, err := b.Bind(branch.Then)
		if err != nil {
			return nil, err
		}
		args = append(args, when, then)
	}
	otherwise := Constant(row.Null, row.Type{})
	if e.Else != nil {
		if otherwise, err = b.Bind(e.Else); err != nil {
			return nil, err
		}
	}
	return b.Functions.Apply("CASE", append(args, otherwise)...)
}

const opField = "."

// Field selects a field of a ROW.
func Field(e *Expr, name string) (*Expr, error) {
	if e.typ.Kind != row.KindRow {
		return nil, badSQL("cannot take the field %s of %s, which is not a ROW", name, e.typ)
	}
	names := row.Names(e.typ.Fields)
	index := row.Match(names, name)
	if index < 0 {
		return nil, badSQL("there is no field %s in %s%s", name, e.typ, problem.Suggest(name, names))
	}
	return fieldAt(e, index), nil
}

func fieldAt(e *Expr, index int) *Expr {
	return finish(Expr{
		op: opField, args: []*Expr{e}, index: index, typ: e.typ.Fields[index].Type.Nullable(),
		build: buildUnary(func(_ *Context, v row.Value) row.Value { return partAt(v, int64(index)) }),
	})
}

// partAt returns a part of a list, counting from 0, or NULL if there is none.
func partAt(list row.Value, index int64) row.Value {
	for rest := list.Bytes(); len(rest) > 0 && index >= 0; index-- {
		part, size := row.DecodeValue(rest)
		if index == 0 {
			return part
		}
		rest = rest[size:]
	}
	return row.Null
}
