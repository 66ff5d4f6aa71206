package enrich

import (
	"cmp"
	"context"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/row"
)

// brokenLink stands in for a stored table's link that cannot be made. Every use fails with the cause.
func brokenLink(def *definition, cause error) *link {
	l := &link{connector: cmp.Or(def.Options.get("connector"), httpConnector)}
	switch {
	case def.Kind == KindSink:
		l.Sink = broken{cause}
	case def.LookedUp:
		l.Lookup = broken{cause}
	case def.Kind == kindMonitor:
	case def.Scanned:
		l.Dimension = broken{cause}
		l.schedule = connector.NewOptions(map[string]string{"refresh-interval": cmp.Or(def.Options.get("refresh-interval"), "5 s")}).Schedule()
	}
	return l
}

type broken struct{ cause error }

func (b broken) Describe(context.Context) (row.Schema, error) { return row.Schema{}, b.cause }
func (b broken) Schedule() connector.Schedule                 { return connector.Schedule{} }
func (b broken) Mode() changelog.Mode                         { return changelog.Retract }
func (b broken) Close() error                                 { return nil }

func (b broken) Scan(context.Context, connector.Scan, func(*row.Batch) error) (connector.Version, error) {
	return connector.Version{}, b.cause
}

func (b broken) Write(context.Context, *row.Schema, []changelog.Change) (int, error) {
	return 0, b.cause
}

func (b broken) Index(*row.Schema, []int) (connector.Index, error) { return b, nil }
func (b broken) Invalidate(context.Context) error                  { return b.cause }
func (b broken) Tiers() map[string]int64                           { return nil }

func (b broken) Find(context.Context, connector.Request, func(int, []byte)) error { return b.cause }
