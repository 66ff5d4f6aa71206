package commit

import (
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/row"
)

// An Answer is what a remote table had under one key. It has no rows if the key missed.
type Answer struct {
	// Replayed says that a script fetched it for the transaction Origin. Otherwise it is for the one that logged it.
	Replayed bool
	Origin   uint64
	// Columns names the index, as in operator.Remote.
	Columns string
	Key     []byte
	Rows    [][]byte
}

// Append encodes the answer as one row of values.
func (a Answer) Append(dst []byte) []byte {
	head := [...]row.Value{row.Null, row.String(a.Columns), row.Bytes(a.Key)}
	if a.Replayed {
		head[0] = row.Int(int64(a.Origin))
	}
	dst = row.AppendValues(dst, head[:])
	for _, found := range a.Rows {
		dst = row.AppendValue(dst, row.Bytes(found))
	}
	return dst
}

// AddTo adds the answer to a set that is meant for a HistoryChannel.
func (a Answer) AddTo(set *change.Set) { set.End(a.Append(set.Begin(changelog.Insert))) }

// DecodeAnswer reads what Append wrote. The answer aliases those bytes.
func DecodeAnswer(encoded []byte) Answer {
	next := func() row.Value {
		value, size := row.DecodeValue(encoded)
		encoded = encoded[size:]
		return value
	}
	origin := next()
	a := Answer{Replayed: !origin.IsNull(), Origin: uint64(origin.Int()), Columns: next().Text(), Key: next().Bytes()}
	for len(encoded) > 0 {
		a.Rows = append(a.Rows, next().Bytes())
	}
	return a
}

// logAnswers logs the answers that the flow's remote lookups have been given, unless it has done so already.
func (flow *Flow) logAnswers(tx *Tx) {
	asked := flow.Remote.TakeAsked()
	for len(asked) > 0 {
		// A channel takes one set in a transaction, so all the indexes of a table go together.
		table, set := asked[0].Table, flow.NewSet()
		asked = slices.DeleteFunc(asked, func(index *operator.Remote) bool {
			if index.Table == table {
				flow.Remote.EachAnswer(index, func(key []byte, rows [][]byte) { Answer{Columns: index.Columns, Key: key, Rows: rows}.AddTo(set) })
			}
			return index.Table == table
		})
		tx.LogHistory(table, set)
		flow.Recycle(set)
	}
}
