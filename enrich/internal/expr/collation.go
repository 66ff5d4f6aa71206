package expr

import (
	"unicode/utf8"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// A comparison follows a collation if one of its operands is a MySQL text column. The operands stay as they are
// written, so that the planner can still find a join's key in them.

// Collation returns the collation under which a comparison is made, or nil if it is exact.
func (e *Expr) Collation() *row.Collation { return e.collation }

// Collations visits each comparison in e that follows a collation.
func (e *Expr) Collations(visit func(op string, collation *row.Collation)) {
	if e.collation != nil {
		visit(e.op, e.collation)
	}
	for _, arg := range e.args {
		arg.Collations(visit)
	}
}

// Collate gives bytes that are equal for texts that the collation takes for equal.
func Collate(e *Expr, collation *row.Collation) *Expr {
	k := call{name: "COLLATE " + collation.Name, args: []*Expr{e}}
	return k.unary(row.BytesType, false, func(c *Context, v row.Value) row.Value {
		return c.Arena.Keep(collation.AppendKey(c.Arena.Buffer(), v.Text()))
	})
}

// EqualUnder is a = b for two texts, whatever their own collations.
func EqualUnder(collation *row.Collation, a, b *Expr) *Expr {
	k := call{name: "=", args: []*Expr{a, b}, collation: collation}
	return k.binary(row.BooleanType, safe, collatedComparer(collation, equal))
}

// Carrying returns e with the collation of the column whose value it passes on.
func (r *Registry) Carrying(e *Expr, collation *row.Collation) *Expr {
	if r.IsFormer() || collation == nil {
		return e
	}
	carrying := *e
	carrying.typ.Collation = collation
	return &carrying
}

// collate gives the call the collation of its first two arguments, if they are text and have one.
func (k *call) collate() error {
	if !k.kind(0).IsText() || !k.kind(1).IsText() {
		return nil
	}
	return k.collateBy(row.Prevailing(k.typeOf(0).Collation, k.typeOf(1).Collation))
}

func (k *call) collateBy(collation *row.Collation) error {
	if k.functions.IsFormer() {
		return nil
	}
	if err := collation.Check(); err != nil {
		return problem.New(problem.Unsupported, "%v", err)
	}
	k.collation = collation
	return nil
}

// comparer compares the call's first two arguments, once they are aligned to the type t.
func (k *call) comparer(t *row.Type, want outcomes) (binaryBody, error) {
	if err := k.collate(); err != nil {
		return nil, err
	}
	if k.collation == nil {
		return comparer(t, want), nil
	}
	return collatedComparer(k.collation, want), nil
}

func collatedComparer(collation *row.Collation, want outcomes) binaryBody {
	return func(_ *Context, a, b row.Value) row.Value {
		return row.Bool(order(collation.Compare(a.Text(), b.Text()), 0)&want != 0)
	}
}

// comparesCollatedRows reports whether the call's arguments are two ROW(…) of one width, with a MySQL text column in them.
func (k *call) comparesCollatedRows() bool {
	a, b := k.args[0], k.args[1]
	return !k.functions.IsFormer() && a.op == "ROW" && b.op == "ROW" && len(a.typ.Fields) == len(b.typ.Fields) &&
		(holdsCollated(a) || holdsCollated(b))
}

func holdsCollated(e *Expr) bool {
	for _, arg := range e.args {
		if arg.typ.Collation != nil || arg.op == "ROW" && holdsCollated(arg) {
			return true
		}
	}
	return false
}

// orderFields spells out (a, b) < (c, d) as a < c OR a = c AND b < d, so that each field follows its own collation.
func (k *call) orderFields() (*Expr, error) {
	a, b := k.args[0], k.args[1]
	last := len(a.typ.Fields) - 1
	rest, err := k.apply(k.name, fieldOf(a, last), fieldOf(b, last))
	if err != nil {
		return nil, err
	}
	for i := last - 1; i >= 0; i-- {
		decides, err := k.apply(k.name[:1], fieldOf(a, i), fieldOf(b, i))
		if err != nil {
			return nil, err
		}
		ties, err := k.apply("=", fieldOf(a, i), fieldOf(b, i))
		if err != nil {
			return nil, err
		}
		rest = connect("OR", []*Expr{decides, And(ties, rest)})
	}
	return rest, nil
}

// The wildcards of a LIKE pattern, as they stand among its characters.
const (
	anyText      rune = -1
	anyCharacter rune = -2
)

// collatedLike matches character by character, as MySQL does. The pattern's escapes must be sound.
func collatedLike(collation *row.Collation, pattern string, escape rune) matcher {
	if escape < 0 {
		escape = '\\'
	}
	var parts []rune
	runes := []rune(pattern)
	for i := 0; i < len(runes); i++ {
		switch r := runes[i]; {
		case r == escape && i+1 < len(runes) && (runes[i+1] == escape || runes[i+1] == '%' || runes[i+1] == '_'):
			i++
			parts = append(parts, runes[i])
		case r == '%':
			parts = append(parts, anyText)
		case r == '_':
			parts = append(parts, anyCharacter)
		default:
			parts = append(parts, r)
		}
	}
	return func(c *Context, s string) bool { return matchWildcards(c, collation, parts, s) }
}

// matchWildcards goes back only to the last %, since that can take whatever an earlier one could.
func matchWildcards(c *Context, collation *row.Collation, parts []rune, s string) bool {
	part, at := 0, 0
	retryPart, retryAt := -1, 0
	for at < len(s) {
		c.weigh(1)
		r, size := utf8.DecodeRuneInString(s[at:])
		switch {
		case part < len(parts) && parts[part] == anyText:
			part++
			retryPart, retryAt = part, at
		case part < len(parts) && (parts[part] == anyCharacter || collation.SameCharacter(parts[part], r)):
			part, at = part+1, at+size
		case retryPart < 0:
			return false
		default:
			_, size = utf8.DecodeRuneInString(s[retryAt:])
			retryAt += size
			part, at = retryPart, retryAt
		}
	}
	for part < len(parts) && parts[part] == anyText {
		part++
	}
	return part == len(parts)
}
