package plan

import (
	"errors"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

func bindVariance(spread operator.Spread) aggregateBinder {
	return func(call *aggregateArgs) (row.Type, foldBuilder, error) {
		in, spread := call.args[0].Type().Nullable(), spread
		out := in
		spread.Name = call.name
		switch {
		case in.Kind.IsFloating():
			return out, simply(operator.FloatVariance{Spread: spread, Out: out}), nil
		case in.Kind == row.KindDecimal:
			out = row.DecimalType(row.MaxDecimalPrecision, max(in.Scale, minAverageScale))
		case !in.Kind.IsInteger():
			return out, nil, call.mistyped("a number")
		}
		return out, simply(operator.ExactVariance{Spread: spread, In: in, Out: out}), nil
	}
}

func bindDistinctCount(call *aggregateArgs) (row.Type, foldBuilder, error) {
	call.distinct = true
	return bindCount(call)
}

func bindPercentile(call *aggregateArgs) (_ row.Type, _ foldBuilder, err error) {
	if !call.args[0].Type().Kind.IsNumeric() {
		return row.Type{}, nil, call.mistyped("a number")
	}
	if len(call.args) == 3 && !call.args[2].Type().Kind.IsInteger() {
		return row.Type{}, nil, errors.New("the frequency of PERCENTILE must be an integer")
	}
	result := row.DoubleType
	fold := operator.Percentile{Collect: operator.Collect{Type: result}, AsArray: call.args[1].Type().Kind == row.KindArray}
	if fold.AsArray {
		result = row.Type{Kind: row.KindArray, Elem: new(row.DoubleType)}
	}
	if fold.Fractions, err = fractions(call.args[1], result); err != nil {
		return result, nil, err
	}
	call.qualify(fold.Fractions, fold.AsArray)
	call.args = append(call.args[:1], call.args[2:]...)
	call.args[0], err = expr.Assign(call.args[0], row.DoubleType)
	return result, simply(fold), err
}

// fractions reads a constant as t, which is DOUBLE or an array of them.
func fractions(e *expr.Expr, t row.Type) (read []float64, err error) {
	refusal := errors.New("the percentage of PERCENTILE must be a constant from 0 to 1, or an array of them")
	if e, err = expr.Assign(e, t); err != nil {
		return nil, refusal
	}
	v, constant := e.AsConstant()
	values := []row.Value{v}
	if t.Kind == row.KindArray && constant && !v.IsNull() {
		values = v.List(nil)
	}
	for _, v := range values {
		if !constant || v.IsNull() || !(v.Float() >= 0 && v.Float() <= 1) {
			return nil, refusal
		}
		read = append(read, v.Float())
	}
	return read, nil
}
