package plan

import (
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

type scan struct {
	source *Source
	// These are set while the query is planned: inlined, from expand, by inlineViews, and versions by readVersions.
	expand   func() node `plan:"-"`
	inlined  node
	versions bool
	// keyRepeats is set when the query is built, by dropRepeatingKeys.
	keyRepeats bool `plan:"-"`
}

func (s *scan) columns() []row.Column { return s.source.Stored.Columns }
func (s *scan) inputs() []node        { return nil }
func (s *scan) traits() traits        { return traits{flow: originates, timing: untimed, oneForOne: true} }
func (s *scan) updates() Updates      { return s.source.Updates }
func (s *scan) describe() string      { return "Scan " + s.source.Name }

func (s *scan) prune(need []bool) (node, moves) {
	if s.inlined != nil {
		return s.inlined.prune(need)
	}
	return s, unmoved(s)
}

func (s *scan) keys() (keys [][]int) {
	for _, key := range [][]int{s.source.Unique, s.source.Stored.Key} {
		if key != nil && !s.keyRepeats {
			keys = append(keys, key)
		}
	}
	return keys
}

func (s *scan) build(b *builder) built {
	b.read(s.source.ID, false)
	result := built{op: operator.Scan{Relation: s.source.ID, Versions: s.versions}}
	if appendOnly(s) {
		result.stateless = s.source.ID
	} else if s.source.Forgets {
		result.op = b.retainScanned(s, result.op)
	}
	return result
}

type values struct {
	out  []row.Column `plan:"-"`
	rows [][]*expr.Expr
}

func (v *values) columns() []row.Column      { return v.out }
func (v *values) inputs() []node             { return nil }
func (v *values) keys() [][]int              { return nil }
func (v *values) updates() Updates           { return Updates{} }
func (v *values) prune([]bool) (node, moves) { return v, unmoved(v) }

func (v *values) traits() traits {
	return traits{flow: originates, timing: untimed, volatile: anyVolatile(slices.Concat(v.rows...)...)}
}

func (v *values) describe() string {
	rows := make([]string, len(v.rows))
	for i, exprs := range v.rows {
		rows[i] = "(" + format(nil, exprs...) + ")"
	}
	return "Values " + strings.Join(rows, ", ")
}

func (v *values) build(*builder) built {
	op := &operator.Values{Width: len(v.out)}
	for _, exprs := range v.rows {
		op.Exprs = append(op.Exprs, compileAll(exprs))
	}
	return built{op: op}
}
