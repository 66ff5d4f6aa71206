package expr

import (
	"slices"

	"github.com/joinery/joinery/row"
)

var conditionalFamily = family{
	title: "Conditionals",
	notes: "The result has the common type of the alternatives. One that is not chosen is not evaluated, so it cannot fail the row.",
	functions: []*function{
		def("CASE(parts...)", "The result of the first branch that holds, or else of `ELSE`, or else NULL.", choose).
			written("CASE [a] WHEN b THEN c ... [ELSE d] END"),
		def("IF(condition BOOLEAN, a, b)", "a if the condition is TRUE, else b.", choose),
		def("COALESCE(a...)", "The first argument that is not NULL.", ofCommonType(coalesce)),
		def("IFNULL(a, b)", "a, or b if a is NULL.", ofCommonType(coalesce)),
		def("NULLIF(a, b)", "NULL if a equals b, else a.", nullIf),
		def("GREATEST(a...)", "The greatest argument; NULL if any is.", extreme(1)),
		def("LEAST(a...)", "The least argument; NULL if any is.", extreme(-1)),
		def("TYPEOF(a, [serializable BOOLEAN])", "The name of a's type.", typeName),
	},
}

// choose takes pairs of a condition and a result, then the result for when none holds.
func choose(k *call) (*Expr, error) {
	last := len(k.args) - 1
	if last%2 != 0 {
		return nil, k.mismatch()
	}
	var results []int
	for i := 0; i < last; i += 2 {
		if kind := k.kind(i); kind != row.KindBoolean && kind != row.KindNull {
			return nil, badSQL("WHEN needs a condition, not %s", k.typeOf(i))
		}
		results = append(results, i+1)
	}
	t, err := k.harmonise(append(results, last)...)
	if err != nil {
		return nil, err
	}
	return k.node(t, safe, func(args []*Expr) Func {
		parts := compileAll(args)
		return func(c *Context, in []row.Value) row.Value {
			for i := 0; i < last; i += 2 {
				if parts[i](c, in).Bool() {
					return parts[i+1](c, in)
				}
			}
			return parts[last](c, in)
		}
	}), nil
}

func coalesce(k *call, t row.Type) *Expr {
	t.NotNull = slices.ContainsFunc(k.args, func(e *Expr) bool { return e.typ.NotNull })
	return k.node(t, safe, func(args []*Expr) Func {
		choices := compileAll(args)
		return func(c *Context, in []row.Value) row.Value {
			for _, choice := range choices {
				if v := choice(c, in); !v.IsNull() {
					return v
				}
			}
			return row.Null
		}
	})
}

func nullIf(k *call) (*Expr, error) {
	same, err := k.apply("=", k.args...)
	if err != nil {
		return nil, err
	}
	return Apply("CASE", same, Constant(row.Null, row.Type{}), k.args[0])
}

func extreme(direction int) rule {
	return ofCommonType(func(k *call, t row.Type) *Expr {
		return k.strict(t, safe, func(_ *Context, args []row.Value) row.Value { return furthest(&t, args, direction) })
	})
}

// furthest returns the greatest value for direction 1 and the least for -1, passing over NULLs.
func furthest(t *row.Type, values []row.Value, direction int) row.Value {
	best := row.Null
	for _, v := range values {
		if !v.IsNull() && (best.IsNull() || row.Compare(t, v, best)*direction > 0) {
			best = v
		}
	}
	return best
}

func typeName(k *call) (*Expr, error) {
	name := k.typeOf(0).String()
	if k.typeOf(0).NotNull {
		name += " NOT NULL"
	}
	return Constant(row.String(name), row.StringType), nil
}

// Sole is the value of a scalar subquery. It fails where several is true.
func Sole(value, several *Expr) *Expr {
	k := call{name: "SINGLE_VALUE", args: []*Expr{value, several}}
	return k.lenient(value.typ, fallible, func(c *Context, args []row.Value) row.Value {
		if args[1].Bool() {
			return c.fail("a subquery that is used as a value gives more than one row")
		}
		return args[0]
	})
}

var logicFamily = family{
	title: "Logic",
	notes: "NULL means unknown. `AND` and `OR` go from left to right and stop once the answer is known.",
	functions: []*function{
		def("AND(a BOOLEAN...)", "FALSE if either is, else NULL if either is.", connective).written("a AND b"),
		def("OR(a BOOLEAN...)", "TRUE if either is, else NULL if either is.", connective).written("a OR b"),
		def("NOT(a BOOLEAN)", "The opposite; NULL for NULL.", not).written("NOT a"),
		def("IS TRUE(a BOOLEAN)", "FALSE for FALSE and NULL.", test(row.Value.Bool, true)).written("a IS TRUE"),
		def("IS NOT TRUE(a BOOLEAN)", "TRUE for FALSE and NULL.", test(row.Value.Bool, false)).written("a IS NOT TRUE"),
		def("IS FALSE(a BOOLEAN)", "FALSE for TRUE and NULL.", test(isFalse, true)).written("a IS FALSE"),
		def("IS NOT FALSE(a BOOLEAN)", "TRUE for TRUE and NULL.", test(isFalse, false)).written("a IS NOT FALSE"),
	},
}

func isFalse(v row.Value) bool { return !v.IsNull() && !v.Bool() }

// test is the rule of a predicate that is never NULL.
func test(holds func(row.Value) bool, want bool) rule {
	return func(k *call) (*Expr, error) {
		return k.node(row.Type{Kind: row.KindBoolean, NotNull: true}, safe, func(args []*Expr) Func {
			arg := args[0].Compile()
			return func(c *Context, in []row.Value) row.Value { return row.Bool(holds(arg(c, in)) == want) }
		}), nil
	}
}

func not(k *call) (*Expr, error) {
	return k.unary(row.BooleanType, safe, func(_ *Context, v row.Value) row.Value { return row.Bool(!v.Bool()) }), nil
}

func connective(k *call) (*Expr, error) { return connect(k.name, k.args), nil }

// connect joins conditions by AND or OR.
func connect(op string, parts []*Expr) *Expr {
	if len(parts) == 1 {
		return parts[0]
	}
	k, decisive := call{name: op, args: parts}, op == "OR"
	return k.node(row.BooleanType, safe, func(args []*Expr) Func {
		conditions := compileAll(args)
		return func(c *Context, in []row.Value) row.Value {
			result := row.Bool(!decisive)
			for _, condition := range conditions {
				if v := condition(c, in); v.IsNull() {
					result = row.Null
				} else if v.Bool() == decisive {
					return v
				}
			}
			return result
		}
	})
}
