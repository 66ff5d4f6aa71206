package dialect

// Flink compares text exactly. So where a comparison follows a MySQL column's collation, its operands are replaced
// by their collation keys, which are equal exactly when the texts are. See keys.go for where those come from.

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/row"
)

const exactly = "or, to compare exactly, write CAST(column AS STRING)"

func (w *writer) refuseCollated(node any, why string) string {
	return w.refuse("Flink cannot follow MySQL's collation in %s, because %s; %s; %s", w.written(node), why, w.workaround(node), exactly)
}

// collation returns the collation under which two expressions compare, or nil.
func (w *writer) collation(a, b sql.Expr) *row.Collation {
	x, y := w.notes.Types[a], w.notes.Types[b]
	if !x.Kind.IsText() || !y.Kind.IsText() {
		return nil
	}
	return plan.JoinCollation(x, y)
}

// fieldsOf returns the fields of ROW(…), and any other expression alone.
func fieldsOf(e sql.Expr) (fields []sql.Expr) {
	if c, ok := e.(*sql.Call); ok && c.Name == "ROW" {
		for _, arg := range c.Args {
			fields = append(fields, fieldsOf(arg)...)
		}
		return fields
	}
	return []sql.Expr{e}
}

// collates reports whether a is compared with any of the others under a collation.
func (w *writer) collates(a sql.Expr, others []sql.Expr) bool {
	for _, other := range others {
		left, right := fieldsOf(a), fieldsOf(other)
		for i := range min(len(left), len(right)) {
			if w.collation(left[i], right[i]) != nil {
				return true
			}
		}
	}
	return false
}

// collateEach marks the operands to be written as keys, if a is tested for equality with the others under a collation.
func (w *writer) collateEach(comparison any, a sql.Expr, others []sql.Expr) {
	if a == nil || !w.collates(a, others) {
		return
	}
	for i, left := range fieldsOf(a) {
		var collations []*row.Collation
		for _, other := range others {
			if fields := fieldsOf(other); i < len(fields) && w.notes.Types[fields[i]].Kind != row.KindNull {
				collation := w.collation(left, fields[i])
				collations = append(collations, collation)
				w.keys.operands[fields[i]], w.keys.operands[left] = collation, collation
			}
		}
		if len(slices.CompactFunc(collations, sameCollation)) > 1 {
			w.refuseCollated(comparison, "its values are not all compared under the same one")
		}
	}
}

func sameCollation(a, b *row.Collation) bool {
	return a == b || (a != nil && b != nil && a.Name == b.Name)
}

// collateCall applies collations to a comparison. It returns new SQL if keys for the operands are not enough, or else "".
func (w *writer) collateCall(c *sql.Call, name string) string {
	args := c.Args
	if name == "SOME OF" || name == "ALL OF" {
		name, args = args[0].(*sql.Literal).Text, args[1:]
	}
	switch name {
	case "=", "<>", "IS DISTINCT FROM", "IS NOT DISTINCT FROM", "IN":
		w.collateEach(c, args[0], args[1:])
	case "<", "<=", ">", ">=", "BETWEEN", "BETWEEN SYMMETRIC":
		if w.collates(args[0], args[1:]) {
			return w.refuseCollated(c, "it orders text")
		}
	case "NULLIF":
		if collation := w.collation(args[0], args[1]); collation != nil {
			return fmt.Sprintf("CASE WHEN %s = %s THEN NULL ELSE %s END",
				w.key(args[0], collation, w.selects), w.key(args[1], collation, w.selects), w.spell(args[0]))
		}
	case "LIKE":
		if collation := w.collation(args[0], args[1]); collation != nil && !isBinary(collation) {
			return w.like(c, collation)
		}
	}
	return ""
}

func (w *writer) collateSubquery(e *sql.Subquery) {
	if e.Kind != sql.SubqueryIn {
		return
	}
	left, s := fieldsOf(e.Left), soleSelect(e.Query)
	isText := func(e sql.Expr) bool { return w.notes.Types[e].Kind.IsText() }
	if s == nil || len(s.Items) != len(left) || slices.ContainsFunc(s.Items, func(item sql.SelectItem) bool { return item.Star }) {
		if w.notes.Collates && slices.ContainsFunc(left, isText) {
			w.refuseCollated(e, "its subquery is not one SELECT that lists its columns")
		}
		return
	}
	for i, item := range s.Items {
		if w.collation(left[i], item.Expr) != nil && e.Query.OrderBy != nil {
			w.refuseCollated(e, "its subquery has an ORDER BY")
		}
		w.collateEach(e, left[i], []sql.Expr{item.Expr})
	}
}

func (w *writer) checkJoinCollation(j *sql.Join) {
	for _, name := range j.Using {
		if w.notes.Names[name.Pos].Collated {
			w.refuse("it joins USING (%s), which is MySQL text; write ON, so that the collation can be followed", name.Name)
		}
	}
	if j.Natural && w.notes.Names[j.Pos].Collated {
		w.refuse("its NATURAL JOIN is on MySQL text; write ON, so that the collation can be followed")
	}
	if ref, ok := j.Right.(*sql.TableRef); ok && ref.AsOf != nil {
		sql.Walk(j.On, func(e sql.Expr) bool {
			if c, ok := e.(*sql.Call); ok && c.Name == "=" && w.collates(c.Args[0], c.Args[1:]) {
				w.refuse("Flink cannot follow MySQL's collation in the temporal join on %s; use a lookup or a live join", w.written(c))
			}
			return true
		})
	}
}

// like spells a pattern as a regular expression that lists, for each character, all that the collation takes for it.
func (w *writer) like(c *sql.Call, collation *row.Collation) string {
	pattern, constant := w.notes.Constants[c.Args[1]]
	if !constant || pattern.IsNull() {
		return w.refuseCollated(c, "its pattern is not a constant")
	}
	escape, runes := '\\', []rune(pattern.Text())
	if len(c.Args) == 3 {
		escape = []rune(w.notes.Constants[c.Args[2]].Text())[0]
	}
	regex := `(?s)\A`
	for i := 0; i < len(runes); i++ {
		switch r := runes[i]; {
		case r == escape && i+1 < len(runes) && strings.ContainsRune("%_"+string(escape), runes[i+1]):
			i++
			regex += w.characterClass(collation, runes[i])
		case r == '%':
			regex += ".*"
		case r == '_':
			regex += "."
		default:
			regex += w.characterClass(collation, r)
		}
	}
	return fmt.Sprintf(`REGEXP(%s, '%s\z')`, w.spell(c.Args[0]), regex)
}

func (w *writer) characterClass(collation *row.Collation, r rune) string {
	id := collation.Name + " " + string(r)
	if w.keys.classes[id] != "" {
		return w.keys.classes[id]
	}
	var class strings.Builder
	for first := rune(0); first <= unicode.MaxRune; first++ {
		if !collation.SameCharacter(r, first) {
			continue
		}
		fmt.Fprintf(&class, `\x{%X}`, first)
		if first < unicode.MaxRune && collation.SameCharacter(r, first+1) {
			for first < unicode.MaxRune && collation.SameCharacter(r, first+1) {
				first++
			}
			fmt.Fprintf(&class, `-\x{%X}`, first)
		}
	}
	w.keys.classes[id] = "[" + class.String() + "]"
	return w.keys.classes[id]
}
