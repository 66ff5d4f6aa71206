package expr

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// maxNodes bounds an expression once forms that repeat an operand, such as BETWEEN, are spelt out.
const maxNodes = 200_000

// family is one section of the reference page.
type family struct {
	title, notes string
	functions    []*function
}

var builtins = map[string]*function{}

func families() []family {
	return []family{
		comparisonFamily, logicFamily, conditionalFamily, arithmeticFamily, mathFamily, stringFamily, patternFamily,
		timeFamily, timeTextFamily, jsonFamily, arrayFamily, mapFamily, encodingFamily,
	}
}

func init() {
	for _, family := range families() {
		for _, f := range family.functions {
			for _, name := range append([]string{f.name}, f.aliases...) {
				builtins[name] = f
			}
		}
	}
}

// function declares a built-in function or operator.
type function struct {
	name        string
	aliases     []string
	syntax      string // as users write it
	description string
	params      []param
	required    int
	variadic    bool // the last parameter repeats
	rule        rule
}

// A rule types a call whose arguments fit the signature, and chooses its implementation.
type rule func(k *call) (*Expr, error)

// def declares a function. Its signature reads NAME(a CLASS, [optional CLASS], repeated CLASS...),
// where a CLASS is a key of classes, or is left out to take any type.
func def(signature, description string, r rule) *function {
	name, list, _ := strings.Cut(strings.TrimSuffix(signature, ")"), "(")
	f := &function{name: name, syntax: signature, description: description, rule: r, variadic: strings.Contains(list, "...")}
	for declared := range strings.SplitSeq(list, ", ") {
		if declared == "" {
			break
		}
		if declared[0] != '[' {
			f.required++
		}
		_, class, _ := strings.Cut(strings.Trim(declared, "[]."), " ")
		f.params = append(f.params, param{class, classes[class]})
	}
	return f
}

func (f *function) written(syntax string) *function { f.syntax = syntax; return f }

func (f *function) also(aliases ...string) *function { f.aliases = aliases; return f }

type param struct {
	className string
	class
}

// class is a set of types that a parameter takes.
type class struct {
	accepts func(row.Kind) bool
	usual   row.Type // given to a bare NULL, and to every argument if convert is set
	convert bool
}

func oneOf(kinds ...row.Kind) func(row.Kind) bool {
	return func(k row.Kind) bool { return slices.Contains(kinds, k) }
}

var classes = map[string]class{
	"":         {accepts: func(row.Kind) bool { return true }},
	"KEYWORD":  {accepts: oneOf()},
	"BOOLEAN":  {accepts: oneOf(row.KindBoolean), usual: row.BooleanType},
	"INT":      {accepts: row.Kind.IsInteger, usual: row.IntType},
	"NUMBER":   {accepts: row.Kind.IsNumeric, usual: row.IntType},
	"DOUBLE":   {accepts: row.Kind.IsNumeric, usual: row.DoubleType, convert: true},
	"STRING":   {accepts: row.Kind.IsText, usual: row.StringType},
	"BYTES":    {accepts: row.Kind.IsBinary, usual: row.BytesType},
	"TEXTUAL":  {accepts: isString},
	"DATETIME": {accepts: isTemporal, usual: timestampType(3)},
	"ARRAY":    {accepts: oneOf(row.KindArray), usual: arrayOf(row.Type{})},
	"MAP":      {accepts: oneOf(row.KindMap), usual: mapOf(row.StringType, row.Type{})},
}

// Apply calls a built-in function or operator by its upper-case name.
func Apply(name string, args ...*Expr) (*Expr, error) {
	f := builtins[name]
	if f == nil {
		return nil, badSQL("there is no function %s", name)
	}
	return f.apply(args)
}

func (f *function) apply(args []*Expr) (*Expr, error) { return f.applyIn(nil, args) }

func (f *function) applyIn(r *Registry, args []*Expr) (*Expr, error) {
	if len(args) < f.required || len(args) > len(f.params) && !f.variadic {
		return nil, badSQL("%s cannot take %d arguments; write %s", f.name, len(args), f.syntax)
	}
	k := &call{name: f.name, syntax: f.syntax, args: slices.Clone(args), zone: cmp.Or(r.Zone(), time.UTC), functions: r}
	for i, arg := range args {
		p, kind := f.params[min(i, len(f.params)-1)], arg.typ.Kind
		switch {
		case (p.className == "KEYWORD") != (arg.form == formSymbol):
			return nil, k.mismatch()
		case kind != row.KindNull && !p.accepts(kind):
			return nil, badSQL("argument %d of %s is %s where %s is needed; add a CAST", i+1, f.name, arg.typ, p.className)
		case p.convert || kind == row.KindNull && p.usual.Kind != row.KindNull:
			k.args[i] = widen(arg, p.usual)
		}
	}
	e, err := f.rule(k)
	if err == nil && e.size > maxNodes {
		return nil, badSQL("the expression has over %d parts; compute some of it in a view", maxNodes)
	}
	return e, err
}

func badSQL(format string, args ...any) error { return problem.New(problem.BadSQL, format, args...) }

// call is a use of a function that is being typed. Its methods make the resulting Expr.
type call struct {
	name, syntax string
	args         []*Expr
	zone         *time.Location // the session's
	functions    *Registry      // nil for the built-in ones in UTC
	collation    *row.Collation // of a comparison
	// unrepeatable makes the result volatile.
	unrepeatable bool
}

// apply calls another built-in function, for a form that is spelt out with it.
func (k *call) apply(name string, args ...*Expr) (*Expr, error) {
	if builtins[name] == nil {
		return nil, badSQL("there is no function %s", name)
	}
	return builtins[name].applyIn(k.functions, args)
}

func (k *call) typeOf(i int) *row.Type { return &k.args[i].typ }

func (k *call) kind(i int) row.Kind { return k.args[i].typ.Kind }

func (k *call) mismatch() error {
	var types []string
	for _, arg := range k.args {
		if arg.form != formSymbol {
			types = append(types, arg.typ.String())
		}
	}
	name := k.name
	if name == "ITEM" {
		name = "[…]"
	}
	return badSQL("%s cannot be applied to %s; it is written %s, and may need a CAST", name, strings.Join(types, " and "), k.syntax)
}

func (k *call) node(t row.Type, canFail bool, build func([]*Expr) Func) *Expr {
	return finish(Expr{op: k.name, args: k.args, typ: t, canFail: canFail, volatile: k.unrepeatable, build: build, collation: k.collation})
}

// Whether a body may call Context.fail.
const (
	safe     = false
	fallible = true
)

// strict is a call that is NULL if any argument is.
func (k *call) strict(t row.Type, canFail bool, run body) *Expr {
	return k.node(t.Nullable(), canFail, buildCall(run, true))
}

// lenient is a call whose body sees NULL arguments.
func (k *call) lenient(t row.Type, canFail bool, run body) *Expr {
	return k.node(t.Nullable(), canFail, buildCall(run, false))
}

// unary is a faster strict. A nil body leaves the value as it is.
func (k *call) unary(t row.Type, canFail bool, run unaryBody) *Expr {
	if k.args[0].typ.Kind.IsText() || k.args[0].typ.Kind.IsBinary() {
		unweighed := run
		run = func(c *Context, v row.Value) row.Value {
			c.weigh(len(v.Bytes()))
			return unweighed(c, v)
		}
	}
	return k.node(t.Nullable(), canFail, buildUnary(run))
}

// binary is a faster strict.
func (k *call) binary(t row.Type, canFail bool, run binaryBody) *Expr {
	return k.node(t.Nullable(), canFail, buildBinary(run))
}

// volatile is a call that is never folded.
func (k *call) volatile(t row.Type, canFail bool, run body) *Expr {
	return finish(Expr{op: k.name, args: k.args, typ: t, canFail: canFail, volatile: true, build: buildCall(run, true)})
}

// returns is the rule of a strict function with one result type.
func returns(t row.Type, canFail bool, run body) rule {
	return func(k *call) (*Expr, error) { return k.strict(t, canFail, run), nil }
}

// ofCommonType is the rule of a function whose arguments are first converted to their common type, t.
func ofCommonType(build func(k *call, t row.Type) *Expr) rule {
	return func(k *call) (*Expr, error) {
		t, err := k.harmonise()
		if err != nil {
			return nil, err
		}
		return build(k, t), nil
	}
}

// optional returns argument i, or the value that it has when left out.
func optional(args []row.Value, i int, absent row.Value) row.Value {
	if i < len(args) {
		return args[i]
	}
	return absent
}

const (
	// maxPrepared bounds the patterns from rows that a Context remembers. When it is reached, all are forgotten.
	maxPrepared = 256
	// maxPatternBytes bounds a regular expression, format, path or zone name. A longer one is an error.
	maxPatternBytes = 16 << 10
)

type preparedKey struct {
	user *call
	arg  int
	text string
}

// prepared gives the compiled form of a text argument, or nil after failing the row.
type prepared[T any] func(c *Context, text row.Value) *T

// prepare compiles argument i: now if it is constant, or else as rows bring new values.
func prepare[T any](k *call, i int, compile func(text string) (*T, error)) (prepared[T], error) {
	bounded := func(text string) (*T, error) {
		if len(text) > maxPatternBytes {
			return nil, badSQL("argument %d of %s is over the limit of %d bytes", i+1, k.name, maxPatternBytes)
		}
		return compile(text)
	}
	if v, known := k.args[i].AsConstant(); known && !v.IsNull() {
		compiled, err := bounded(v.Text())
		return func(*Context, row.Value) *T { return compiled }, err
	}
	return func(c *Context, v row.Value) *T {
		if compiled, known := c.prepared[preparedKey{k, i, v.Text()}]; known {
			return compiled.(*T)
		}
		text := strings.Clone(v.Text())
		compiled, err := bounded(text)
		if err != nil {
			c.fail("%v", err)
			return nil
		}
		if c.prepared == nil || len(c.prepared) >= maxPrepared {
			c.prepared = map[preparedKey]any{}
		}
		c.prepared[preparedKey{k, i, text}] = compiled
		return compiled
	}, nil
}

// varies reports whether an argument comes from the row, so that preparing it can fail there.
func (k *call) varies(i int) bool { return k.args[i].form != formConstant }
