package expr

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Registry holds the functions that SQL may call: the built-in ones and a program's own.
type Registry struct {
	// OtherNames are functions resolved elsewhere. They are suggested for a misspelt name, and cannot be registered.
	OtherNames []string

	mu   sync.RWMutex
	own  map[string]*function
	zone *time.Location
	// former is set by Former.
	former bool
}

// NewRegistry returns a registry of the built-in functions.
func NewRegistry() *Registry { return &Registry{own: map[string]*function{}} }

var functionName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// missing lists the scalar functions of Flink that are not built in here.
var missing = []string{
	"CURRENT_CATALOG", "CURRENT_DATABASE", "CURRENT_WATERMARK", "SOURCE_WATERMARK", "OBJECT_OF", "OBJECT_UPDATE",
	"STREAMRECORD_TIMESTAMP", "MATCH_ROWTIME", "MATCH_PROCTIME", "AGG_DECIMAL_PLUS", "AGG_DECIMAL_MINUS", "HIVE_AGG_DECIMAL_PLUS",
	"PARSE_JSON", "TRY_PARSE_JSON",
}

// Register adds a scalar function. It is passed NULLs too, must not keep the
// slice, and must give the same result for the same arguments.
func (r *Registry) Register(name string, args []row.Type, result row.Type, run func(args []row.Value) (row.Value, error)) error {
	key := strings.ToUpper(name)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case !functionName.MatchString(name):
		return fmt.Errorf("%q cannot name a function; use letters, digits and underscores", name)
	case builtins[key] != nil || r.own[key] != nil || slices.Contains(r.OtherNames, key):
		return fmt.Errorf("there is already a function %s; choose another name", name)
	case run == nil || result.Kind == row.KindNull:
		return fmt.Errorf("function %s needs an implementation and a result type", name)
	}
	f := &function{name: key, required: len(args), rule: ownRule(slices.Clone(args), result, guard(name, run))}
	types := make([]string, len(args))
	for i, t := range args {
		types[i], f.params = t.String(), append(f.params, param{class: classes[""]})
	}
	f.syntax = name + "(" + strings.Join(types, ", ") + ")"
	r.own[key] = f
	return nil
}

func ownRule(params []row.Type, result row.Type, run body) rule {
	return func(k *call) (*Expr, error) {
		for i, t := range params {
			arg, err := Assign(k.args[i], t)
			if err != nil {
				return nil, k.mismatch()
			}
			k.args[i] = arg
		}
		return k.lenient(result, fallible, run), nil
	}
}

// guard turns an error or a panic in a program's function into a failure of the row.
func guard(name string, run func([]row.Value) (row.Value, error)) body {
	return func(c *Context, args []row.Value) (result row.Value) {
		c.Poll()
		defer func() {
			if cause := recover(); cause != nil {
				result = c.fail("%s panicked: %v", name, cause)
			}
		}()
		v, err := run(args)
		switch {
		case err != nil:
			return c.fail("%s failed: %w", name, err)
		case v.IsNull() || v.IsNumber():
			return v
		default:
			return c.Arena.Copy(v.Bytes()) // the function may reuse its buffer
		}
	}
}

// Names lists the scalar functions in order, without the operators.
func (r *Registry) Names() []string {
	var names []string
	for name, f := range builtins {
		if strings.HasPrefix(strings.ToUpper(f.syntax), f.name+"(") || f.syntax == f.name {
			names = append(names, name)
		}
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	names = slices.AppendSeq(names, maps.Keys(r.own))
	slices.Sort(names)
	return names
}

func (r *Registry) find(name string) (*function, error) {
	if r == nil {
		r = NewRegistry()
	}
	key := strings.ToUpper(name)
	r.mu.RLock()
	own := r.own[key]
	r.mu.RUnlock()
	switch {
	case builtins[key] != nil:
		return builtins[key], nil
	case own != nil:
		return own, nil
	case slices.Contains(r.OtherNames, key):
		return nil, badSQL("%s cannot be used here", key)
	case slices.Contains(missing, key):
		return nil, problem.New(problem.Unsupported, "the function %s is not supported", key)
	default:
		err := problem.New(problem.BadSQL, "there is no function %s%s", name, problem.Suggest(name, append(r.Names(), r.OtherNames...)))
		err.Reason = problem.Reason{Kind: problem.UnknownFunction, Name: name}
		return nil, err
	}
}

// Former returns the functions as they were for a query that was stored with no revision: every comparison is exact,
// and a few functions give other values. Such a query's state holds those results, so it runs on them until it is rebuilt.
func (r *Registry) Former() *Registry {
	former := r.InZone(r.zone)
	former.former = true
	return former
}

// IsFormer reports whether the registry came from Former.
func (r *Registry) IsFormer() bool { return r != nil && r.former }

// isRevised reports whether a call whose values have changed is to give the present ones.
// If not, it renames the call, so that the two plans can be told apart.
func (k *call) isRevised() bool {
	if k.functions.IsFormer() {
		k.name = "FORMER " + k.name
	}
	return !k.functions.IsFormer()
}
