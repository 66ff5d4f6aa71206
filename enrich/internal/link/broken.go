package link

import (
	"cmp"
	"context"
	"fmt"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/row"
)

// BrokenLink stands in for the link of a stored table that cannot be opened. It has the table's traits, and every call fails.
func (o *Opener) BrokenLink(def *catalog.Definition, cause error) *catalog.Link {
	l := o.newLink(cmp.Or(def.Options.Get("connector"), catalog.HTTPConnector), *cmp.Or(def.Traits, &catalog.Traits{}))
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
