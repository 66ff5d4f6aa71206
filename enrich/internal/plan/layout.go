package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/joinery/joinery/internal/store"
)

// A StateKind names the operator, or the structure that operators share, whose code decides the bytes in a map.
type StateKind string

// The kinds of state.
const (
	BagState       StateKind = "bag"
	ChainState     StateKind = "chain"
	TreeState      StateKind = "tree"
	TimerState     StateKind = "timers"
	ClockState     StateKind = "clock"
	AggregateState StateKind = "aggregate" // also in windows and under OVER
	JoinState      StateKind = "join"      // of any kind
	RangeState     StateKind = "ranges"    // the index of a range join or a range lookup
	RankState      StateKind = "rank"
	WindowState    StateKind = "window" // sessions, frames and sorting
	RowState       StateKind = "rows"   // of Memo, Retain and Latest
)

// A Migration converts one entry of a map to the next version, by calling put for each entry that takes its place.
// form is that of the map's StateSpec.
type Migration func(form string, key, value []byte, put func(key, value []byte))

// Migrations holds, for each kind, the steps from version 1 to the present one. Whoever changes what a kind's maps
// hold must append a step, which raises its version. A nil step says that earlier state cannot be converted.
var Migrations = map[StateKind][]Migration{}

// A StateSpec describes one map of a query's state.
type StateSpec struct {
	Kind    StateKind
	Version int
	// Form tells the map from others of its kind, by its purpose and its numbers of columns.
	Form string
}

// String returns the spec as it is stored.
func (s StateSpec) String() string {
	if s.Version == 1 {
		return s.Form
	}
	return fmt.Sprintf("%s, version %d", s.Form, s.Version)
}

func (b *builder) state(kind StateKind, form string, args ...any) *store.Map {
	m, spec := b.newMap(), StateSpec{kind, len(Migrations[kind]) + 1, fmt.Sprintf(form, args...)}
	b.current.state = append(b.current.state, ownMap{len(b.State), kind, spec.Form, m})
	b.State, b.specs = append(b.State, m), append(b.specs, spec)
	return m
}

// scratchBuilder makes operators that are never run.
func (q *Query) scratchBuilder() *builder {
	b := q.builder(func() *store.Map { return new(store.Map) })
	b.dry = true
	return b
}

func (q *Query) dryBuild() *builder {
	b := q.scratchBuilder()
	b.query(q)
	return b
}

func (q *Query) specs() []StateSpec { return q.dryBuild().specs }

// Layout returns, as it is stored, the spec of each map that Build asks for.
func (q *Query) Layout() (layout []string) {
	for _, spec := range q.specs() {
		layout = append(layout, spec.String())
	}
	return layout
}

const (
	// expiredPrefix starts the form of each map that is about forgotten rows.
	expiredPrefix = "expired "
	// overflowPrefix starts that of each map to which a large group or partition moves at its next change.
	overflowPrefix = "overflow "
)

// MayStartEmpty reports whether a map of a layout can be added to state that was written without it.
func MayStartEmpty(layout string) bool {
	return strings.HasPrefix(layout, expiredPrefix) || strings.HasPrefix(layout, overflowPrefix)
}

// A Merge adds an entry of a stored map to one that takes the place of several.
type Merge func(into *store.Map, key, value []byte)

// A replacedMap is one that an earlier layout has, and whose entries now go into another.
type replacedMap struct {
	// follows is the place of the last map that was asked for before it, and into that of the map which replaces it.
	follows, into int
	form          string
	merge         Merge
}

// replaces says that an earlier layout has, at this point, one of the maps whose place a new one takes.
func (b *builder) replaces(into *store.Map, form string, merge Merge) {
	b.replaced = append(b.replaced, replacedMap{len(b.State) - 1, slices.Index(b.State, into), form, merge})
}

// A StateSource says how one of the maps that Build asks for is made from stored state.
type StateSource struct {
	// From is the place of the stored map in its layout, or -1 for a map that starts empty.
	From int
	// Convert is nil if the stored map can be used as it is.
	Convert func(key, value []byte, put func(key, value []byte))
	// Merged has, by their places, the stored maps that fill one which starts empty.
	Merged map[int]Merge
}

// Fit matches the maps that the query needs to those of a stored layout. It reports false if that state cannot be used.
// It turns sharing off if the state was made without.
func (q *Query) Fit(stored []string) (sources []StateSource, fits bool) {
	sources, fits = q.fit(stored)
	if !fits {
		sources, fits = q.withoutSharing().fit(stored)
		q.unshared = fits
	}
	return sources, fits
}

func (q *Query) fit(stored []string) (sources []StateSource, fits bool) {
	b, next := q.dryBuild(), 0
	for place, spec := range b.specs {
		source, matches := StateSource{From: next}, false
		if next < len(stored) {
			source.Convert, matches = spec.conversionFrom(stored[next])
		}
		switch {
		case matches:
			next++
		case MayStartEmpty(spec.Form):
			source.From = -1
		case spec.Kind == RangeState: // Program.FillRanges makes it
			source.From = -1
			next += spec.supersedes(stored[next:])
		case slices.ContainsFunc(b.replaced, func(old replacedMap) bool { return old.into == place }):
			source = StateSource{From: -1, Merged: map[int]Merge{}}
		default:
			return nil, false
		}
		sources = append(sources, source)
		for _, old := range b.replaced {
			if old.follows != place || sources[old.into].Merged == nil {
				continue
			}
			if next == len(stored) || stored[next] != old.form {
				return nil, false
			}
			sources[old.into].Merged[next] = old.merge
			next++
		}
	}
	return sources, next == len(stored)
}

// rangesSuffix ends the form of a lookup's index, if that is by a range too.
const rangesSuffix = " and range"

// supersedes returns how many of the next stored maps are the index that a lookup had when that was by its key alone.
func (s StateSpec) supersedes(stored []string) int {
	const mapsOfBag = 2
	byKey, isLookup := strings.CutSuffix(s.Form, rangesSuffix)
	if isLookup && len(stored) >= mapsOfBag && strings.HasPrefix(stored[0], byKey+" heads") {
		return mapsOfBag
	}
	return 0
}

// conversionFrom chains the migrations from a stored spec to this one.
func (s StateSpec) conversionFrom(stored string) (convert func(key, value []byte, put func(key, value []byte)), ok bool) {
	for _, step := range slices.Backward(Migrations[s.Kind]) {
		if s.String() == stored || step == nil {
			break
		}
		later := convert
		convert = func(key, value []byte, put func(key, value []byte)) {
			if later == nil {
				step(s.Form, key, value, put)
			} else {
				step(s.Form, key, value, func(key, value []byte) { later(key, value, put) })
			}
		}
		s.Version--
	}
	return convert, s.String() == stored
}

// Inert returns a Program that holds maps which the query cannot use. It reads nothing, and so never runs.
func (q *Query) Inert(state []*store.Map) *Program {
	planned := q.dryBuild()
	return &Program{State: state, Forgets: planned.Forgets, KeyLife: planned.KeyLife}
}

// Repeatable reports whether the rows that the query's inputs hold are enough to make its state again. They are not
// if it has drawn on chance, on the clock, or on a table as it once was.
func (q *Query) Repeatable() bool {
	looksUp := slices.ContainsFunc(all[*lookup](q.root), func(l *lookup) bool { return !l.table.Static })
	needsHistory := q.Updates.AppendOnly() || anyNode(q.root, func(n node) bool { return n.traits().byArrival != "" })
	lacksHistory := slices.ContainsFunc(all[*scan](q.root), func(s *scan) bool { return !appendOnly(s) })
	return !looksUp && !anyNode(q.root, isVolatile) && !q.dryBuild().Ticks && (!needsHistory || !lacksHistory)
}
