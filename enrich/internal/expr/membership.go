package expr

import "github.com/joinery/joinery/row"

// AsMembership splits a = constant, or a IN (constants), into a and the values. Their encodings are those of a's.
func (e *Expr) AsMembership() (operand *Expr, values []row.Value, ok bool) {
	if !e.isCall("=") && !e.isCall("IN") {
		return nil, nil, false
	}
	operand, list := e.args[0], e.args[1:]
	if operand.form == formConstant && len(list) == 1 {
		operand, list = list[0], e.args[:1]
	}
	for _, item := range list {
		if item.form != formConstant {
			return nil, nil, false
		}
		values = append(values, item.value)
	}
	return operand, values, true
}

// AsReversible returns the column that e is, or that it widens, and a function which gives the one value of that column
// from which e could get a value of its own, or NULL. The function is nil for any other expression.
func (e *Expr) AsReversible() (column int, reverse func(row.Value) row.Value) {
	same := func(v row.Value) row.Value { return v }
	if e.form == formColumn {
		return e.index, same
	}
	inner, widened := e.AsWidened()
	if !widened {
		return 0, nil
	}
	switch from, to := inner.typ.Kind, e.typ.Kind; {
	case from.IsText(), from.IsInteger() && to.IsInteger() && to >= from, from.IsTimestamp() && to == from:
		return inner.index, same
	case to != row.KindDecimal:
		return 0, nil
	}
	back, err := TryCast(Column(0, e.typ.Nullable()), inner.typ.Nullable())
	if err != nil {
		return 0, nil
	}
	compute := back.Compile()
	return inner.index, func(v row.Value) row.Value { return compute(&Context{}, []row.Value{v}).Clone() }
}

// IsCollationKey reports whether e is Collate of a column, under a collation.
func (e *Expr) IsCollationKey(collation *row.Collation) bool {
	return e.isCall("COLLATE "+collation.Name) && e.args[0].form == formColumn
}
