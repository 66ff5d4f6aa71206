package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/row"
)

// Options are expanded at every start, so a variable can change a table although no statement does. Such a table
// starts as it was stored, unconnected, and is then defined again just as if the new value had been written out.

var errOutdated = errors.New("a variable in its options has changed, and the change is yet to be applied")

// Reconnect gives a stored table its link. If that fails, the link stands in for it, with the stored traits.
func (o *Opener) Reconnect(def *catalog.Definition) (*catalog.Link, error) {
	current := *def
	l, _, err := o.Connect(&current)
	if err != nil {
		current.Traits = cmp.Or(def.Traits, o.declareUnopened(def))
		return o.BrokenLink(&current, err), err
	}
	if def.Traits != nil && def.Options.UseVariables() && !def.Traits.SameTable(&l.Traits) {
		Close(l)
		l = o.BrokenLink(def, errOutdated)
		l.Outdated = true
		return l, nil
	}
	def.Traits = current.Traits
	return l, nil
}

// declareUnopened finds the traits of a table that has none stored, and cannot be opened. Where a variable is unset
// its identities are not the true ones, so they are not stored.
func (o *Opener) declareUnopened(def *catalog.Definition) *catalog.Traits {
	values, hidden, _ := o.Expand(def.Options)
	return new(o.declare(def, values, hidden, o.optionsOf(def, values)))
}

// ConnectEarlier returns a link to where an earlier definition of a sink wrote, whatever its variables say now.
func (o *Opener) ConnectEarlier(earlier catalog.Definition) *catalog.Link {
	l, _ := o.Reconnect(&earlier)
	if !l.Outdated {
		return l
	}
	for _, key := range slices.Sorted(maps.Keys(earlier.Traits.WayBack)) {
		earlier.Options = earlier.Options.WithValue(key, earlier.Traits.WayBack[key])
	}
	l, _ = o.Reconnect(&earlier)
	if l.Outdated {
		o.Logger.Warn("dropping changes for a sink's former destination, which its variables no longer name", "sink", earlier.Name)
		l.Sink = discarding{l.Sink}
	}
	return l
}

type discarding struct{ connector.Sink }

func (discarding) Write(_ context.Context, _ *row.Schema, changes []changelog.Change) (int, error) {
	return len(changes), nil
}

// BrokenLink stands in for the link of a stored table that cannot be opened. It has the table's traits, and every call fails.
func (o *Opener) BrokenLink(def *catalog.Definition, cause error) *catalog.Link {
	l := o.newLink(cmp.Or(def.Options.Get("connector"), catalog.HTTPConnector), *cmp.Or(def.Traits, &catalog.Traits{}))
	values, _, _ := Expand(def.Options) // any fault in them is the cause
	l.ValuesDigest = digestOf(values)
	l.Failure.Store(&cause)
	switch stub := (broken{l}); {
	case def.Kind == catalog.Sink && l.Traits.Rewrites:
		l.Sink = brokenRewriter{stub}
	case def.Kind == catalog.Sink:
		l.Sink = stub
	case def.Kind == catalog.Remote:
		l.Lookup = stub
	case def.Kind == catalog.Dimension:
		l.Dimension = stub
	case l.Traits.Source:
		l.Source = stub
	}
	return l
}

type broken struct{ link *catalog.Link }

func (b broken) cause() error                                 { return *b.link.Failure.Load() }
func (b broken) Describe(context.Context) (row.Schema, error) { return row.Schema{}, b.cause() }
func (b broken) Schedule() connector.Schedule                 { return connector.Schedule{} }
func (b broken) Close() error                                 { return nil }

func (b broken) Scan(context.Context, connector.Scan, func(*row.Batch) error) (connector.Version, error) {
	return connector.Version{}, b.cause()
}

func (b broken) Run(context.Context, *row.Schema, []byte, func(connector.Events) error) error {
	return b.cause()
}

func (b broken) Write(context.Context, *row.Schema, []changelog.Change) (int, error) {
	return 0, b.cause()
}

func (b broken) Index(*row.Schema, []int) (connector.Index, error)                { return b, nil }
func (b broken) Invalidate(context.Context) error                                 { return b.cause() }
func (b broken) Tiers() map[string]int64                                          { return nil }
func (b broken) Find(context.Context, connector.Request, func(int, []byte)) error { return b.cause() }

type brokenRewriter struct{ broken }

func (b brokenRewriter) Rewrite(context.Context, *row.Schema, func(func([]changelog.Change) error) error) error {
	return b.cause()
}

// GoneLink stands in for the link of a table that its monitor no longer finds.
func (o *Opener) GoneLink(def *catalog.Definition) *catalog.Link {
	l := o.BrokenLink(def, fmt.Errorf("the table is gone: it was dropped, or the monitor %s no longer follows it", def.Monitor))
	l.Schedule = connector.Schedule{}
	return l
}
