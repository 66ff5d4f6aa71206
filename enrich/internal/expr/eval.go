package expr

import (
	"fmt"

	"github.com/joinery/joinery/row"
)

// MaxResultBytes bounds the text, bytes or collection that one call may build. Past it the row fails.
const MaxResultBytes = 16 << 20

// Context holds what one goroutine needs to evaluate expressions. The zero value is ready.
type Context struct {
	// Now is the timestamp of the transaction.
	Now row.Value
	// Err is the first failure since the caller last cleared it.
	Err error
	// Arena holds the text and lists that evaluation makes.
	Arena row.Arena
	// Interrupt, if set, unwinds work that is to be abandoned.
	Interrupt func()
	weighed   int

	stack []row.Value // arguments and list parts of the calls under way

	prepared map[preparedKey]any // patterns that came from rows
}

// Func evaluates an expression on a row. On failure it sets c.Err, and its
// result means nothing. Goroutines may share it if each has its own Context.
type Func func(c *Context, in []row.Value) row.Value

// Compile prepares e for evaluation.
func (e *Expr) Compile() Func {
	switch e.form {
	case formCall:
		return e.build(e.args)
	case formColumn:
		index := e.index
		return func(_ *Context, in []row.Value) row.Value { return in[index] }
	default:
		value := e.value
		if e.form == formSymbol {
			value = row.String(e.op)
		}
		return func(*Context, []row.Value) row.Value { return value }
	}
}

func compileAll(args []*Expr) []Func {
	compiled := make([]Func, len(args))
	for i, arg := range args {
		compiled[i] = arg.Compile()
	}
	return compiled
}

func (c *Context) fail(format string, args ...any) row.Value {
	if c.Err == nil {
		c.Err = fmt.Errorf(format, args...)
	}
	return row.Null
}

func (c *Context) tooLarge() row.Value {
	return c.fail("a function's result would be over the limit of %d MiB", MaxResultBytes>>20)
}

// keep makes a value of what was appended to the arena's buffer, within MaxResultBytes.
func (c *Context) keep(b []byte) row.Value {
	if len(b) > MaxResultBytes {
		return c.tooLarge()
	}
	c.weigh(len(b))
	return c.Arena.Keep(b)
}

// unpack returns the parts of lists, one after another. They last until the running body returns.
func (c *Context) unpack(lists ...row.Value) []row.Value {
	base := len(c.stack)
	for _, list := range lists {
		c.stack = list.List(c.stack)
	}
	return c.stack[base:len(c.stack):len(c.stack)]
}

func (c *Context) pack(parts []row.Value) row.Value {
	return c.keep(row.AppendValues(c.Arena.Buffer(), parts))
}

// The shapes of an implementation. Only a body can be handed a NULL, and only by a lenient call.
type (
	body       func(c *Context, args []row.Value) row.Value
	unaryBody  func(c *Context, v row.Value) row.Value
	binaryBody func(c *Context, a, b row.Value) row.Value
)

func buildCall(run body, strict bool) func([]*Expr) Func {
	return func(args []*Expr) Func {
		compiled := compileAll(args)
		return func(c *Context, in []row.Value) row.Value {
			base := len(c.stack)
			for _, arg := range compiled {
				v := arg(c, in)
				if v.IsNull() && (strict || c.Err != nil) {
					c.stack = c.stack[:base]
					return row.Null
				}
				c.weigh(len(v.Bytes()))
				c.stack = append(c.stack, v)
			}
			result := run(c, c.stack[base:len(c.stack):len(c.stack)])
			c.stack = c.stack[:base]
			return result
		}
	}
}

func buildUnary(run unaryBody) func([]*Expr) Func {
	return func(args []*Expr) Func {
		arg := args[0].Compile()
		if run == nil {
			return arg
		}
		return func(c *Context, in []row.Value) row.Value {
			if v := arg(c, in); !v.IsNull() {
				return run(c, v)
			}
			return row.Null
		}
	}
}

func buildBinary(run binaryBody) func([]*Expr) Func {
	return func(args []*Expr) Func {
		index, isColumn := args[0].AsColumn()
		if b, isConstant := args[1].AsConstant(); isColumn && isConstant && !b.IsNull() {
			return func(c *Context, in []row.Value) row.Value {
				if a := in[index]; !a.IsNull() {
					return run(c, a, b)
				}
				return row.Null
			}
		}
		left, right := args[0].Compile(), args[1].Compile()
		return func(c *Context, in []row.Value) row.Value {
			if a, b := left(c, in), right(c, in); !a.IsNull() && !b.IsNull() {
				return run(c, a, b)
			}
			return row.Null
		}
	}
}
