package expr

import (
	"fmt"
	"io"
	"slices"

	"github.com/joinery/joinery/internal/decimal"
	"github.com/joinery/joinery/row"
)

// A Widener gives a stored value the form that it has in a wider type. A nil one says that the form is the same.
type Widener func(row.Value) row.Value

// Apply widens any value, NULL included.
func (w Widener) Apply(v row.Value) row.Value {
	if w == nil || v.IsNull() {
		return v
	}
	return w(v)
}

// integerDigits is how many digits a value of each integer type may have.
var integerDigits = map[row.Kind]int{row.KindTinyInt: 3, row.KindSmallInt: 5, row.KindInt: 10, row.KindBigInt: 19}

// Widening reports whether one type holds every value of another exactly, and returns what converts them.
// A ROW may gain fields anywhere, which are then NULL.
func Widening(narrow, wide row.Type) (Widener, bool) {
	from, to := narrow.Kind, wide.Kind
	switch {
	case wide.NotNull && !narrow.NotNull:
		return nil, false
	case from.IsInteger() && to.IsInteger(), from.IsFloating() && to.IsFloating():
		return nil, to >= from
	case from.IsInteger() && to.IsFloating():
		exact := from <= row.KindSmallInt || (from == row.KindInt && to == row.KindDouble)
		return func(v row.Value) row.Value { return row.Float(float64(v.Int())) }, exact
	case to == row.KindDecimal && (from.IsInteger() || from == to):
		fits := wide.Scale >= narrow.Scale && wide.Precision-wide.Scale >= max(integerDigits[from], narrow.Precision-narrow.Scale)
		if wide.Scale == narrow.Scale {
			return nil, fits
		}
		return func(v row.Value) row.Value { return decimal.Rescale(v, narrow.Scale, wide.Scale) }, fits
	case to == row.KindVarchar && from.IsText(), to == row.KindVarbinary && from.IsBinary():
		return nil, wide.Precision == 0 || (narrow.Precision > 0 && wide.Precision >= narrow.Precision)
	case from != to:
		return nil, false
	case to.IsTimestamp() || to == row.KindTime:
		return nil, wide.Precision >= narrow.Precision
	case to == row.KindRow:
		return widenFields(narrow.Fields, wide.Fields)
	case to.IsNested():
		return widenElements(&narrow, &wide)
	}
	return nil, wide.Equal(narrow)
}

// Widened converts e as Widening does, or returns nil if its type does not fit the other.
func Widened(e *Expr, to row.Type) *Expr {
	widen, fits := Widening(e.typ.Nullable(), to.Nullable())
	if !fits {
		return nil
	}
	return converted("CAST", e, to, conversion{run: func(_ *Context, v row.Value) row.Value { return widen.Apply(v) }})
}

// widenFields needs the old fields to stay in order, so that rows keep theirs as the keys of a map.
func widenFields(narrow, wide []row.Column) (Widener, bool) {
	from, wideners, next := make([]int, len(wide)), make([]Widener, len(wide)), 0
	for i, field := range wide {
		fits := !field.Type.NotNull
		from[i] = -1
		if next < len(narrow) && narrow[next].Name == field.Name {
			wideners[i], fits = Widening(narrow[next].Type, field.Type)
			from[i], next = next, next+1
		}
		if !fits {
			return nil, false
		}
	}
	if len(wide) == len(narrow) && !AnyWidens(wideners) {
		return nil, next == len(narrow)
	}
	return func(v row.Value) row.Value {
		old, fields := v.List(nil), make([]row.Value, len(wide))
		for i, at := range from {
			if at >= 0 {
				fields[i] = wideners[i].Apply(old[at])
			}
		}
		return row.List(fields...)
	}, next == len(narrow)
}

func widenElements(narrow, wide *row.Type) (Widener, bool) {
	wideners := make([]Widener, partCount(wide))
	for i := range wideners {
		widen, fits := Widening(*narrow.Part(i), *wide.Part(i))
		if !fits {
			return nil, false
		}
		wideners[i] = widen
	}
	return InTurn(wideners), true
}

// AnyWidens reports whether any of some wideners changes a value's form.
func AnyWidens(wideners []Widener) bool {
	return slices.ContainsFunc(wideners, func(w Widener) bool { return w != nil })
}

// InTurn widens a list whose parts take the given wideners in turn.
func InTurn(wideners []Widener) Widener {
	if !AnyWidens(wideners) {
		return nil
	}
	return func(v row.Value) row.Value {
		parts := v.List(nil)
		for i, part := range parts {
			parts[i] = wideners[i%len(wideners)].Apply(part)
		}
		return row.List(parts...)
	}
}

// Family names the types whose values have the same form as those of t and compute alike, overflow aside.
func Family(t row.Type) string {
	switch {
	case t.Kind.IsInteger():
		return "integer"
	case t.Kind.IsText():
		return "text"
	case t.Kind.IsBinary():
		return "bytes"
	}
	return fmt.Sprint(t.Kind, t.Scale)
}

// Unwidened returns what is inside any casts that leave every value as it is.
func (e *Expr) Unwidened() *Expr {
	for e.isCall("CAST") {
		from := e.args[0].typ
		if convert, fits := Widening(from.Nullable(), e.typ.Nullable()); !fits || convert != nil || Family(from) != Family(e.typ) {
			break
		}
		e = e.args[0]
	}
	return e
}

func isExactNumber(t row.Type) bool { return t.Kind.IsNumeric() && !t.Kind.IsFloating() }

// unscaled returns what is inside a cast that keeps an exact number's value.
func (e *Expr) unscaled() *Expr {
	if e.isCall("CAST") && isExactNumber(e.typ) {
		if _, fits := Widening(e.args[0].typ.Nullable(), e.typ.Nullable()); fits {
			return e.args[0]
		}
	}
	return e
}

// WriteMeaning is WriteIdentity for comparing expressions over different rows. It leaves each column to the caller,
// and knows a field by its name. Unless exact is set, it is the same after a column's type is widened within its Family.
func (e *Expr) WriteMeaning(w io.Writer, exact bool, column func(index int)) {
	e = e.Unwidened()
	switch {
	case e.form == formColumn:
		column(e.index)
		return
	case e.form == formConstant:
		fmt.Fprintf(w, "(%q %x)", Family(e.typ), row.AppendValue(nil, e.value))
		return
	case e.isCall(opField):
		fmt.Fprintf(w, "(field %q", e.args[0].typ.Fields[e.index].Name)
	case !exact && isExactNumber(e.typ) && slices.Contains([]string{"+", "-", "*"}, e.op):
		fmt.Fprintf(w, "(%q", e.op) // it gives the same number at any scale
		for _, arg := range e.args {
			arg.unscaled().WriteMeaning(w, exact, column)
		}
		fmt.Fprint(w, ")")
		return
	case exact || e.isCall("CAST") || e.isCall("TRY_CAST"):
		fmt.Fprintf(w, "(%q %q %q", e.typ, e.op, collationName(e.collation))
	default:
		fmt.Fprintf(w, "(%q %q %q", Family(e.typ), e.op, collationName(e.collation))
	}
	for _, arg := range e.args {
		if exact && !e.isCall(opField) {
			fmt.Fprintf(w, "%q", arg.typ)
		}
		arg.WriteMeaning(w, exact, column)
	}
	fmt.Fprint(w, ")")
}
