package operator

import (
	"crypto/sha256"

	"github.com/joinery/joinery/row"
)

// Prefix marks a stateless run of operators over one relation, which other queries may have too. While a transaction
// is prepared, the first query that needs it runs it, and the others get the same rows and failures.
//
// State: none, so each query can be edited, replayed or dropped by itself.
type Prefix struct {
	Operator
	Key PrefixKey
}

// A PrefixKey is the same for prefixes that give the same output.
type PrefixKey [sha256.Size]byte

// sharedPrefixes is what the queries of one transaction have in common.
type sharedPrefixes struct {
	common map[PrefixKey]bool
	// outputs has nil for a prefix whose output did not fit. held counts the values of the others.
	outputs map[PrefixKey]*bufferedRows
	held    int
}

// SharePrefixes calls prepare, during which each of the common prefixes runs only once. Their inputs must not change meanwhile.
func (tx *ApplyContext) SharePrefixes(common map[PrefixKey]bool, prepare func()) {
	shared := &tx.prefixes
	shared.common, shared.held = common, 0
	if shared.outputs == nil {
		shared.outputs = map[PrefixKey]*bufferedRows{}
	}
	defer func() {
		for _, output := range shared.outputs {
			if output != nil {
				tx.Release(output.rows)
			}
		}
		clear(shared.outputs)
		shared.common = nil
	}()
	prepare()
}

// Apply implements Operator.
func (p *Prefix) Apply(tx *ApplyContext, emit Emit) {
	if output := p.output(tx); output != nil {
		output.give(tx, emit)
	} else {
		p.Operator.Apply(tx, emit)
	}
}

// output returns nil if the prefix is to be run for one reader alone.
func (p *Prefix) output(tx *ApplyContext) *bufferedRows {
	shared := &tx.prefixes
	if !shared.common[p.Key] || tx.Tracing || tx.Forgetting {
		return nil
	}
	output, known := shared.outputs[p.Key]
	if known || shared.held >= maxBufferedValues {
		return output
	}
	if held, fits := hold(tx, p.Operator); fits {
		output = &held
		shared.held += len(held.rows.Values)
	}
	shared.outputs[p.Key] = output
	return output
}

// Rows implements Lister.
func (p *Prefix) Rows(rd *ReadContext, emit Emit) { p.Operator.(Lister).Rows(rd, emit) }

func (p *Prefix) prepareDirect() { WriteDirect(p.Operator) }

// bufferedRows is the output of a stateless run. Its values alias the transaction's input, and so last as long.
type bufferedRows struct {
	rows     *row.Batch
	failures []Failure
}

// maxBufferedValues bounds one of those. Past it the work is done again by each reader, in a way that streams.
const maxBufferedValues = 1 << 20

// hold runs stateless operators, and reports whether their output fitted.
func hold(tx *ApplyContext, stateless Operator) (_ bufferedRows, fits bool) {
	held, fail, output := bufferedRows{rows: tx.Batch(0)}, tx.Fail, tx.output
	defer func() { tx.Fail, tx.output = fail, output }()
	tx.Fail = func(f Failure) { held.failures = append(held.failures, f) }
	tx.output = nil // or a lookup would write straight to the query that is running
	stateless.Apply(tx, func(in *row.Batch) {
		if rows := held.rows; len(rows.Values) <= maxBufferedValues {
			rows.Width = in.Width
			rows.Values, rows.Weights = append(rows.Values, in.Values...), append(rows.Weights, in.Weights...)
		}
	})
	return held, len(held.rows.Values) <= maxBufferedValues
}

func (h *bufferedRows) give(tx *ApplyContext, emit Emit) {
	for _, f := range h.failures {
		tx.Fail(f)
	}
	if h.rows.Len() > 0 {
		emit(h.rows)
	}
}
