package expr

import "github.com/joinery/joinery/row"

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
