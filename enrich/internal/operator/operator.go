// Package operator holds the incremental operators. Each takes and returns
// batches of weighted rows.
//
// Every operator keeps one invariant and may rely on it: taken in order, its
// output never retracts a row more often than it has inserted it. The output
// need not be minimal, since the engine nets each view's changes.
package operator

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// BatchRows is the size at which an operator passes its output on, which bounds the memory of any fan-out.
const BatchRows = 1024

// Emit takes a batch, which is never empty. It must copy whatever it keeps, and must not change the batch.
type Emit func(*row.Batch)

// Operator is a node of a running query.
type Operator interface {
	// Apply emits how the output changes in this transaction. Only the owner of the state may call it.
	Apply(tx *ApplyContext, emit Emit)
}

// Lister is an Operator that can list its output. One whose output can update must be; the log holds the rows of the others.
type Lister interface {
	Operator
	// Rows emits the whole output as of rd.Snapshot, from rd.From on, setting rd.Position before each batch.
	// Any goroutine may call it.
	Rows(rd *ReadContext, emit Emit)
}

// Step is a transformation whose output depends on nothing but its input, so that any run may use it.
type Step interface {
	Transform(env *Env, in *row.Batch, emit Emit)
}

// Failure is a row on which an expression failed. It is weighted, so that it is retracted with its row.
type Failure struct {
	Detail string
	Input  string
	Weight int64
	// Row is the encoded row, where an operator with state has refused it as it came in.
	Row string
}

// flush emits a batch unless it is empty, and empties it.
func flush(out *row.Batch, emit Emit) {
	if out.Len() > 0 {
		emit(out)
		out.Truncate(0)
	}
}

func flushIfFull(out *row.Batch, emit Emit) {
	if out.Len() >= BatchRows {
		flush(out, emit)
	}
}

// maxFailureText bounds each text that is recorded about a failed row.
const maxFailureText = 4 << 10

// Shape describes the rows that an operator evaluates expressions on, to report those that fail.
type Shape struct {
	Width  int
	writer func() *codec.RowWriter
}

// NewShape describes rows with the given columns, which may repeat a name.
func NewShape(columns []row.Column) Shape {
	return Shape{len(columns), sync.OnceValue(func() *codec.RowWriter { return codec.NewRowWriter(DistinctlyNamed(columns), codec.Style{}) })}
}

// DistinctlyNamed numbers each column that has an earlier one's name, as Flink does: a, a0, a1.
func DistinctlyNamed(columns []row.Column) []row.Column {
	columns, taken := slices.Clone(columns), map[string]bool{}
	for i := range columns {
		for base, n := columns[i].Name, 0; taken[columns[i].Name]; n++ {
			columns[i].Name = base + strconv.Itoa(n)
		}
		taken[columns[i].Name] = true
	}
	return columns
}

// fail records tx.Err against a row, and clears it.
func (s *Shape) fail(env *Env, values []row.Value, weight int64) {
	if env.Fail != nil {
		env.Fail(s.failure(env.Err, values, weight))
	}
	env.Err = nil
}

func (s *Shape) failure(err error, values []row.Value, weight int64) Failure {
	return Failure{Detail: Clip(err.Error()), Input: Clip(string(s.writer().Append(nil, values[:s.Width]))), Weight: weight}
}

// Clip cuts text to the length that is recorded about a failed row.
func Clip(text string) string {
	if len(text) > maxFailureText {
		text = text[:maxFailureText] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

// holds evaluates a condition; a nil one is true. A row on which it fails is reported and does not pass.
func (s *Shape) holds(env *Env, condition expr.Func, values []row.Value, weight int64) bool {
	if condition == nil {
		return true
	}
	passes := condition(&env.Context, values).Bool()
	if env.Err != nil {
		s.fail(env, values, weight)
		return false
	}
	return passes
}
