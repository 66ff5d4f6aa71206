package enrich

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/internal/problem"
)

const (
	httpConnector    = "http"
	defaultRetention = 7 * 24 * time.Hour
)

// A link is a table's connection to another system, and the background work that uses it.
type link struct {
	connector.Table
	Monitor   connector.Monitor
	connector string
	traits    traits
	schedule  connector.Schedule
	secrets   secrets

	// failure is why a stand-in cannot be used, and outdated says that this is because a variable has changed.
	failure  atomic.Pointer[error]
	outdated bool
	// redefined says that a statement made the link, and not a start.
	redefined bool

	indexes sync.Map // of a Lookup, by columns
	// exhausted says that a bounded Source has ended, and prepared that a Rewriter has no first write to make.
	exhausted, prepared atomic.Bool

	// stuck says that a sink has met a change which it can never take, and skip gives it leave to pass over that.
	stuck atomic.Bool
	skip  chan chan<- Skipped

	// tried is closed once a Source has committed or failed for the first time.
	tried chan struct{}

	started bool
	ctx     context.Context
	stop    context.CancelFunc
}

func newLink(connectorName string, t traits) *link {
	return &link{connector: connectorName, traits: t, schedule: t.Schedule, skip: make(chan chan<- Skipped), tried: make(chan struct{})}
}

// connect checks a definition's options, sets its traits and prepares its link, with no I/O. It returns warnings too.
func (e *Engine) connect(def *definition) (*link, []string, error) {
	values, hidden, err := def.Options.expand()
	if err != nil {
		return nil, nil, err
	}
	opts := e.optionsOf(def, values)
	l := newLink(opts.String("connector", httpConnector), e.declare(def, values, hidden, opts))
	l.secrets = hidden
	if factory, known := e.config.Connectors[l.connector]; def.Kind == kindMonitor && e.config.Monitor == nil {
		return nil, nil, problem.New(problem.Unsupported, "this program has no connector for CREATE MONITOR")
	} else if def.Kind == kindMonitor {
		l.Monitor, err = e.config.Monitor(e.handOver(def, opts))
	} else if known {
		l.Table, err = factory.Open(e.handOver(def, opts))
	} else if l.connector != httpConnector {
		known := append(slices.Sorted(maps.Keys(e.config.Connectors)), httpConnector)
		return nil, nil, optionError("connector", "is '%s', which Joinery does not have%s", hidden.hide(l.connector),
			problem.Suggest(l.connector, known).Or("; it has "+listed(known)))
	}
	opts.CheckStaleness(l.schedule)
	warnings, optionErr := opts.Check()
	// A factory that gave up may have left options unread, which then look unknown.
	if _, byName := errors.AsType[*problem.Error](err); optionErr != nil && !byName {
		err = optionErr
	}
	if err != nil {
		l.close(e)
		if bad, ok := errors.AsType[*connector.OptionError](err); ok {
			return nil, nil, &connector.OptionError{Kind: bad.Kind, Key: bad.Key, Detail: hidden.hide(bad.Detail)}
		}
		return nil, nil, hidden.problem(err, problem.BadSQL)
	}
	if l.Dimension != nil && !l.schedule.Never {
		l.schedule.Wake = l.Dimension.Schedule().Wake
	} else if l.Monitor != nil {
		l.schedule = l.Monitor.Schedule()
	}
	def.Traits = new(l.traits)
	var texts []string
	for _, warning := range warnings {
		texts = append(texts, warning.Text)
	}
	return l, texts, nil
}

// optionsOf returns a definition's expanded options, with the rights of the scripts that wrote them.
func (e *Engine) optionsOf(def *definition, values map[string]string) *connector.Options {
	opts, written := connector.NewOptions(values), def.Options
	opts.ResolvePath = func(path string) (string, error) { return written.resolvePath(values, e.config.Files, path) }
	return opts
}

// handOver returns a definition as its connector needs it.
func (e *Engine) handOver(def *definition, opts *connector.Options) connector.Definition {
	zone, _ := expr.ParseZone(def.Zone) // it was checked when it was set
	return connector.Definition{
		Name: def.Name, Schema: def.Declared, Metadata: def.metadata(), Persisted: def.persisted(), Options: opts, Zone: zone,
		Consumed: def.Consumed, Monitored: def.Monitor != "", Origin: e.folder.Origin, Fleet: e.fleet(), Logger: e.logger.With("table", def.Name),
		Pools: &e.pools,
	}
}

func (l *link) close(e *Engine) {
	err := l.Close()
	if l.Monitor != nil {
		err = errors.Join(err, l.Monitor.Close())
	}
	if err != nil {
		e.logger.Warn("closing a connector", "connector", l.connector, "error", l.secrets.hide(err.Error()))
	}
}

// start begins a relation's refreshes or deliveries, which close its link when they are stopped.
func (e *Engine) start(r *relation) {
	l := r.link
	l.started = true
	l.ctx, l.stop = context.WithCancel(e.ctx)
	switch {
	case r.Kind == KindSink:
		e.spawn(func() { e.deliver(r) })
	case r.isDimension():
		e.spawn(func() { e.refreshPeriodically(r) })
	case l.Source != nil:
		e.spawn(func() { e.consume(r) })
	case l.Monitor != nil:
		e.spawn(func() { e.watch(r) })
	case l.Lookup != nil:
		e.spawn(func() {
			<-l.ctx.Done()
			l.close(e)
		})
	}
}

// A turn is a lock that a waiter can give up on. The zero turn is free.
type turn struct {
	once  sync.Once
	taken chan struct{}
}

func (t *turn) take(ctx context.Context) error {
	t.once.Do(func() { t.taken = make(chan struct{}, 1) })
	select {
	case t.taken <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *turn) release() { <-t.taken }

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
