package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/row"
)

// Functions holds the scalar and aggregate functions that queries may call.
type Functions struct {
	Scalar     *expr.Registry
	aggregates map[string]aggregateFunction
}

type aggregateFunction struct {
	minArgs, maxArgs int
	// ordered marks a function whose result depends on the order of its input.
	ordered bool
	// nulls lists the null treatments that it takes.
	nulls []string
	bind  aggregateBinder
}

// An aggregateBinder types a call and chooses its fold. It may replace the call's arguments.
type aggregateBinder func(call *aggregateArgs) (row.Type, foldBuilder, error)

// aggregateArgs is a call as its function sees it. The fold gets args and then the keys of order.
type aggregateArgs struct {
	name           string
	args           []*expr.Expr
	separator      *expr.Expr
	order          operator.Order // over the keys alone
	nulls          string
	distinct, over bool
	scalar         *expr.Registry
}

// qualify adds to a call's name what else tells it from another with the same arguments. The name is part of a stored layout.
func (c *aggregateArgs) qualify(options ...any) { c.name += fmt.Sprintf("%v", options) }

// missingAggregates are Flink's, and are refused by name.
var missingAggregates = []string{"$SUM0"}

// NewFunctions returns the built-in functions.
func NewFunctions() *Functions {
	f := &Functions{Scalar: expr.NewRegistry(), aggregates: map[string]aggregateFunction{}}
	for _, entry := range builtinAggregates {
		for _, name := range entry.names {
			f.aggregates[name] = entry.aggregateFunction
		}
	}
	f.Scalar.OtherNames = slices.Sorted(maps.Keys(f.aggregates))
	return f
}

// InZone returns the same functions under a session time zone, which is nil for UTC.
func (f *Functions) InZone(zone *time.Location) *Functions {
	return &Functions{Scalar: f.Scalar.InZone(zone), aggregates: f.aggregates}
}

// Former returns the functions of a query that was stored with no revision; see expr.Registry.Former.
func (f *Functions) Former() *Functions {
	return &Functions{Scalar: f.Scalar.Former(), aggregates: f.aggregates}
}

// areDefault reports whether these are the functions by which a table's own columns are computed.
func (f *Functions) areDefault() bool { return f.Scalar.Zone() == nil && !f.Scalar.IsFormer() }

// Names lists every function, sorted.
func (f *Functions) Names() []string {
	return slices.Sorted(slices.Values(slices.Concat(f.Scalar.Names(), f.Scalar.OtherNames)))
}

// AddAggregate adds a function of the embedding program.
func (f *Functions) AddAggregate(params []row.Type, result row.Type, fold operator.Custom) error {
	name := strings.ToUpper(fold.Name)
	if slices.ContainsFunc(f.Names(), func(other string) bool { return strings.EqualFold(other, name) }) {
		return fmt.Errorf("a function named %s exists already", fold.Name)
	}
	bind := func(call *aggregateArgs) (row.Type, foldBuilder, error) {
		for i, param := range params {
			var err error
			if call.args[i], err = call.scalar.Assign(call.args[i], param); err != nil {
				return result, nil, fmt.Errorf("argument %d of %s: %w", i+1, fold.Name, err)
			}
		}
		return result.Nullable(), simply(fold), nil
	}
	f.aggregates[name] = taking(len(params), len(params), bind)
	f.Scalar.OtherNames = append(f.Scalar.OtherNames, name)
	return nil
}

// simply builds a fold that needs no maps. Each operator gets a copy, since folds hold scratch memory.
func simply[F any, P interface {
	*F
	operator.Fold
}](fold F) foldBuilder {
	return func(*builder, bool) operator.Fold { return P(new(fold)) }
}

func (c *aggregateArgs) mistyped(wants string) error {
	return fmt.Errorf("%s takes %s, not %s; add a CAST", c.name, wants, c.args[0].Type())
}

func bindCount(*aggregateArgs) (row.Type, foldBuilder, error) {
	return row.Type{Kind: row.KindBigInt, NotNull: true}, simply(operator.Count{}), nil
}

const minAverageScale = 6

func bindSum(call *aggregateArgs) (row.Type, foldBuilder, error) {
	in, average := call.args[0].Type().Nullable(), call.name == "AVG"
	out := in
	switch {
	case in.Kind.IsFloating():
		return out, simply(operator.FloatSum{Out: out, Average: average}), nil
	case in.Kind == row.KindDecimal && average:
		out = row.DecimalType(row.MaxDecimalPrecision, max(in.Scale, minAverageScale))
	case in.Kind == row.KindDecimal:
		out = row.DecimalType(row.MaxDecimalPrecision, in.Scale)
	case !in.Kind.IsInteger():
		return out, nil, call.mistyped("a number")
	case !average:
		out = row.BigIntType
	}
	return out, simply(operator.ExactSum{In: in, Out: out, Average: average}), nil
}

func bindExtreme(call *aggregateArgs) (row.Type, foldBuilder, error) {
	t, sign := call.args[0].Type().Nullable(), 1
	if call.name == "MIN" {
		sign = -1
	}
	if t.Kind.IsNested() {
		return t, nil, call.mistyped("a scalar")
	}
	return t, extreme(t, sign), nil
}

func extreme(t row.Type, sign int) foldBuilder {
	return func(b *builder, appendOnly bool) operator.Fold {
		fold := &operator.Extreme{Type: t, Sign: sign}
		if !appendOnly {
			fold.Values, fold.Sorted = b.bag("values"), b.trees("values", false)
		}
		return fold
	}
}

func bindCollect(call *aggregateArgs) (row.Type, foldBuilder, error) {
	element := call.args[0].Type()
	element.Collation = nil
	return row.Type{Kind: row.KindMultiset, Elem: &element}, simply(operator.Collect{Type: element}), nil
}

func bindListAgg(call *aggregateArgs) (row.Type, foldBuilder, error) {
	if len(call.args) == 2 {
		call.args, call.separator = call.args[:1], call.args[1]
	}
	if !call.args[0].Type().Kind.IsText() {
		return row.Type{}, nil, call.mistyped("text")
	}
	return bindJoined(call)
}

func bindGroupConcat(call *aggregateArgs) (row.Type, foldBuilder, error) {
	for i, arg := range call.args {
		var err error
		if call.args[i], err = call.scalar.Cast(arg, row.StringType); err != nil {
			return row.Type{}, nil, err
		}
	}
	if len(call.args) > 1 {
		call.args = []*expr.Expr{apply("CONCAT", call.args...)}
	}
	return bindJoined(call)
}

func bindJoined(call *aggregateArgs) (row.Type, foldBuilder, error) {
	separator := ","
	if call.separator != nil {
		v, constant := call.separator.AsConstant()
		if !constant || !call.separator.Type().Kind.IsText() {
			return row.Type{}, nil, errors.New("the separator of " + call.name + " must be a string literal")
		}
		separator = v.Text()
	}
	fold := call.sequence()
	fold.Steady = !call.over // a frame slides by retracting its oldest row
	fold.Finish = func(entries []row.Value) (row.Value, error) {
		if len(entries) == 0 {
			return row.Null, nil
		}
		text := []byte(entries[0].Text())
		for i := fold.Arity; i < len(entries); i += fold.Arity {
			text = append(append(text, separator...), entries[i].Text()...)
		}
		return row.Bytes(text), nil
	}
	call.name += fmt.Sprintf("[%q]", separator)
	return row.StringType, simply(fold), nil
}

// sequence returns a fold that keeps the call's arguments in its order.
func (c *aggregateArgs) sequence() operator.Sequence {
	order := slices.Clone(c.order)
	for i := range order {
		order[i].Column += len(c.args)
	}
	return operator.Sequence{Arity: len(c.args) + len(order), Order: order}
}

// isPi reports whether a name is the constant, which needs no parentheses where no column hides it.
func (r relation) isPi(name *sql.Name) bool {
	return strings.EqualFold(name.String(), "PI") && len(r.find(nil, name.Parts[0])) == 0
}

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
	return result, func(b *builder, _ bool) operator.Fold {
		own := fold
		own.Sorted = b.listTrees("percentiles")
		return &own
	}, err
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
