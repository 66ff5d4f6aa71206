package operator

import (
	"bytes"
	"math"
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

// A Match is what a reader is known to want: rows that meet all its conditions. It may say less than the reader's
// own filter does, so that filter must still be applied.
type Match []Condition

// A Condition asks that a column equal one of some values.
type Condition struct {
	Column int
	// Values has no NULL. Unless there is a Collation, it has every encoding that an equal value may have.
	Values    []row.Value
	Collation *row.Collation
	// spellings, if set, has every text that the column of a wanted row can have.
	spellings *Spellings
}

// MaxSeekKeys bounds the keys that one read looks for. One that would need more scans instead.
const MaxSeekKeys = 10_000

// Equating returns the Match for the rows in which e equals one of some values, under a collation or nil.
// It is empty unless e is a column, or one that a cast only widens.
func Equating(e *expr.Expr, values []row.Value, collation *row.Collation) Match {
	column, narrow := e.AsReversible()
	if narrow == nil || e.Type().Kind.IsNested() {
		return nil
	}
	c := Condition{Column: column}
	if !collation.IsExact() {
		c.Collation = collation
	}
	for _, v := range values {
		v = narrow(v)
		switch {
		case v.IsNull():
		case e.Type().Kind.IsFloating() && v.Float() == 0:
			c.Values = append(c.Values, row.Float(0), row.Float(math.Copysign(0, -1)))
		default:
			c.Values = append(c.Values, v)
		}
	}
	return Match{c}
}

// MatchOf returns what a condition over a row says of the values of its columns.
func MatchOf(condition *expr.Expr) (match Match) {
	for _, part := range condition.Conjuncts() {
		if choices := part.Disjuncts(); len(choices) > 1 {
			match = append(match, matchOfAny(choices)...)
		} else if operand, values, ok := part.AsMembership(); ok {
			match = append(match, Equating(operand, values, part.Collation())...)
		}
	}
	return match
}

// matchOfAny keeps the columns that every one of some conditions settles, with the values of them all.
func matchOfAny(choices []*expr.Expr) Match {
	common := MatchOf(choices[0])
	for _, choice := range choices[1:] {
		next, kept := MatchOf(choice), common[:0]
		for _, c := range common {
			if i := slices.IndexFunc(next, func(o Condition) bool { return o.Column == c.Column && o.Collation == c.Collation }); i >= 0 {
				c.Values = append(c.Values, next[i].Values...)
				kept = append(kept, c)
			}
		}
		common = kept
	}
	return common
}

// Before returns what the match says of the rows from which its first columns are computed.
func (m Match) Before(columns []*expr.Expr) (input Match) {
	for _, c := range m {
		if c.Column >= len(columns) {
			continue
		}
		for _, earlier := range Equating(columns[c.Column], c.Values, c.Collation) {
			earlier.spellings = c.spellings
			input = append(input, earlier)
		}
	}
	return input
}

// exactly returns the match in which each condition that has spellings asks for exactly the texts that spell gives.
func (m Match) exactly(spell func(Condition) []row.Value) Match {
	exact := slices.Clone(m)
	for i, c := range m {
		if c.spellings != nil {
			exact[i] = Condition{Column: c.Column, Values: spell(c)}
		}
	}
	return exact
}

// within returns what the match says of a run of columns, which it numbers from 0.
func (m Match) within(first, count int) (part Match) {
	for _, c := range m {
		c.Column -= first
		if c.Column >= 0 && c.Column < count {
			part = append(part, c)
		}
	}
	return part
}

// keyOfColumns is the key that consists of some columns as they are.
func keyOfColumns(columns []int) Key {
	key := make(Key, len(columns))
	for i, column := range columns {
		key[i].column = column
	}
	return key
}

// reads lists the columns that a part of a key is made from.
func (p keyPart) reads() (columns []int) {
	if p.compute == nil {
		return []int{p.column}
	}
	p.source.Columns(func(column int) { columns = append(columns, column) })
	return columns
}

// decides reports whether the rows that meet a condition have no other keys than those that its own values give.
func (k Key) decides(c Condition) bool {
	return c.Collation == nil || !slices.ContainsFunc(k, func(p keyPart) bool {
		return slices.Contains(p.reads(), c.Column) && (p.compute == nil || !p.source.IsCollationKey(c.Collation))
	})
}

func (k Key) decidesAll(m Match) bool {
	return !slices.ContainsFunc(m, func(c Condition) bool { return !k.decides(c) })
}

// NeedsSpellingsOf reports whether the match has a condition under a collation on any column of an exact key.
func (m Match) NeedsSpellingsOf(key []int) bool { return !keyOfColumns(key).decidesAll(m) }

// A keyFinder gives the keys that Match.keys does, or false if they turn out to be too many to seek by.
type keyFinder func(env *Env) (keys [][]byte, few bool)

// finder returns nil if the match does not settle a key, even with the spellings that it has.
func (m Match) finder(key Key) keyFinder {
	if keys, settled := m.keys(key); settled {
		return func(*Env) ([][]byte, bool) { return keys, true }
	}
	// The spellings are read together with the rows. The texts as written stand in for them until then.
	if _, settled := m.exactly(func(c Condition) []row.Value { return c.Values }).keys(key); !settled {
		return nil
	}
	return func(env *Env) ([][]byte, bool) {
		keys, few := m.exactly(func(c Condition) []row.Value { return c.spellings.equalTo(env, c.Values) }).keys(key)
		if !few {
			env.requireSnapshot()
		}
		return keys, few
	}
}

// keys returns, in order, every key that a matching row can have. It reports false if the match does not settle them.
func (m Match) keys(key Key) (keys [][]byte, settled bool) {
	var columns []int
	for _, part := range key {
		columns = append(columns, part.reads()...)
	}
	slices.Sort(columns)
	var deciding Match
	count, width := 1, 0
	for _, column := range slices.Compact(columns) {
		i := slices.IndexFunc(m, func(c Condition) bool { return c.Column == column && key.decides(c) })
		if i < 0 || count*len(m[i].Values) > MaxSeekKeys {
			return nil, false
		}
		deciding, count, width = append(deciding, m[i]), count*len(m[i].Values), column+1
	}
	var env Env
	values := make([]row.Value, width)
	for combination := range count {
		for _, c := range deciding {
			values[c.Column] = c.Values[combination%len(c.Values)]
			combination /= len(c.Values)
		}
		// A row whose key fails is not stored.
		if encoded, _ := key.append(&env, []byte{}, values); env.Err == nil {
			keys = append(keys, encoded)
		}
		env.Err = nil
	}
	return sortedDistinct(keys), true
}

func sortedDistinct(keys [][]byte) [][]byte {
	slices.SortFunc(keys, bytes.Compare)
	return slices.CompactFunc(keys, bytes.Equal)
}
