package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

// A fingerprint identifies what a plan computes, whatever its columns are named. It is never stored.
//
// It is taken from the nodes' fields by reflection, so a new field counts unless it is tagged `plan:"-"`.
// That tag is for a field that follows from the others, or cannot change a result.
type fingerprint [sha256.Size]byte

func fingerprintOf(root node) fingerprint {
	hash := sha256.New()
	for _, n := range all[node](root) {
		fmt.Fprintln(hash, ownFingerprint(n), len(n.inputs()))
	}
	return fingerprint(hash.Sum(nil))
}

// ownFingerprint leaves out the node's inputs.
func ownFingerprint(n node) fingerprint {
	hash := sha256.New()
	fmt.Fprintf(hash, "%T", n)
	// A scan, and a filter over one, give every column of a table, which may gain some that the query does not use.
	if _, scans := n.(*scan); !scans && n.traits().flow != filters {
		for _, column := range n.columns() {
			writeParameter(hash, column.Type)
		}
	}
	eachParameter(reflect.ValueOf(n), func(parameter any) { writeParameter(hash, parameter) })
	return fingerprint(hash.Sum(nil))
}

func writeParameter(w io.Writer, parameter any) {
	switch p := parameter.(type) {
	case *expr.Expr:
		p.WriteIdentity(w)
	case *Source:
		fmt.Fprintf(w, "%q;", p.Name)
	case *row.Collation:
		fmt.Fprintf(w, "%q;", p.Name)
	default:
		fmt.Fprintf(w, "%q;", fmt.Sprint(p))
	}
}

// eachParameter visits the values in a node's fields, and the length of each list. An absent value is nil.
func eachParameter(v reflect.Value, visit func(parameter any)) {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		visit(nil)
		return
	}
	switch value := v.Interface().(type) {
	case *expr.Expr, *Source, *row.Collation, *time.Location, row.Type:
		visit(value)
		return
	}
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[node](): // an input
	case kind == reflect.Pointer:
		eachParameter(v.Elem(), visit)
	case kind == reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).Tag.Get("plan") != "-" {
				eachParameter(fieldOf(v, i), visit)
			}
		}
	case kind == reflect.Slice || kind == reflect.Array:
		visit(v.Len())
		for i := range v.Len() {
			eachParameter(v.Index(i), visit)
		}
	case kind == reflect.Bool || kind == reflect.String || v.CanInt() || v.CanUint() || v.CanFloat():
		visit(v.Interface())
	default:
		panic("plan: a field of type " + v.Type().String() + " cannot be fingerprinted")
	}
}

// fieldOf gives access to a field that is not exported.
func fieldOf(v reflect.Value, i int) reflect.Value {
	return reflect.NewAt(v.Field(i).Type(), v.Field(i).Addr().UnsafePointer()).Elem()
}

// collates reports whether any comparison in a node follows a collation.
func collates(n node) (found bool) {
	eachParameter(reflect.ValueOf(n), func(parameter any) {
		switch p := parameter.(type) {
		case *row.Collation:
			found = true
		case *expr.Expr:
			p.Collations(func(string, *row.Collation) { found = true })
		}
	})
	return found
}

// collateFormerly gives the equalities of an ON the collations that they had under the Former functions.
func collateFormerly(on *expr.Expr) (collated *expr.Expr) {
	for _, part := range on.Conjuncts() {
		if a, b, ok := part.AsEquality(); ok {
			left, right := a.Type().Collation, b.Type().Collation
			if left != nil && strings.HasSuffix(left.Name, "_bin") {
				right = nil
			}
			if collation := cmp.Or(right, left); collation != nil {
				part = expr.EqualUnder(collation, a, b)
			}
		}
		collated = expr.And(collated, part)
	}
	return collated
}

// CanContinue reports whether q can go on from the state of the same query as planned with the Former functions.
// They may differ only in steps that see each row once, since a retraction or a read must give what it gave before.
func (q *Query) CanContinue(former *Query) bool {
	return slices.Equal(q.specs(), former.specs()) && canContinue(q.root, former.root, q.Updates.AppendOnly())
}

// canContinue is told whether the nodes' output is stored, so that they are never asked for it again.
func canContinue(n, former node, stored bool) bool {
	same := ownFingerprint(n) == ownFingerprint(former)
	switch t := n.traits(); t.flow {
	case projects, filters, extends:
		sameIndex := slices.EqualFunc(t.joinKey.key(1), former.traits().joinKey.key(1), (*expr.Expr).Equal)
		sameColumns := slices.EqualFunc(n.columns(), former.columns(), func(a, b row.Column) bool { return a.Type.Equal(b.Type) })
		same = same || stored && appendOnly(n) && sameIndex && sameColumns
	case holdsState:
		stored = true
	default:
	}
	return same && slices.EqualFunc(n.inputs(), former.inputs(), func(a, b node) bool { return canContinue(a, b, stored) })
}
