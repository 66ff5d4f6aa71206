package expr

import "github.com/joinery/joinery/row"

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
