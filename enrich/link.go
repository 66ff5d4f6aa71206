package enrich

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

const (
	httpConnector    = "http"
	defaultRetention = 7 * 24 * time.Hour
)

// A link is a table's connection to another system, and the background work that uses it.
type link struct {
	connector.Table
	connector string
	schedule  connector.Schedule
	retention time.Duration
	secrets   secrets

	started bool
	ctx     context.Context
	stop    context.CancelFunc
}

// connect checks a definition's options and prepares its link, with no I/O. It returns warnings too.
func (e *Engine) connect(def *definition) (*link, []string, error) {
	values, hidden, err := def.Options.expand()
	if err != nil {
		return nil, nil, err
	}
	opts, written := connector.NewOptions(values), def.Options
	opts.ResolvePath = func(path string) (string, error) { return written.resolvePath(values, e.config.Files, path) }
	l := &link{connector: opts.String("connector", httpConnector), secrets: hidden}
	if factory := e.config.Connectors[l.connector]; factory != nil {
		l.Table, err = factory(connector.Definition{
			Name: def.Name, Schema: def.Declared, Options: opts, Origin: e.folder.Origin, Logger: e.logger.With("table", def.Name),
		})
	} else if l.connector != httpConnector {
		known := append(slices.Sorted(maps.Keys(e.config.Connectors)), httpConnector)
		return nil, nil, optionError("connector", "is '%s', which Joinery does not have%s", hidden.hide(l.connector),
			cmp.Or(problem.Suggest(l.connector, known), "; it has "+listed(known)))
	} else if !def.Declared.Keyed() {
		l.retention = opts.Duration("retention", defaultRetention)
	}
	warnings, optionErr := opts.Check()
	// A factory that gave up may have left options unread, which then look unknown.
	if _, byName := errors.AsType[*problem.Error](err); optionErr != nil && !byName {
		err = optionErr
	}
	if err != nil {
		l.close(e)
		if bad, ok := errors.AsType[*connector.OptionError](err); ok {
			return nil, nil, &connector.OptionError{Key: bad.Key, Detail: hidden.hide(bad.Detail)}
		}
		return nil, nil, hidden.problem(err, problem.BadSQL)
	}
	if l.Dimension != nil {
		l.schedule = l.Dimension.Schedule()
	}
	return l, warnings, nil
}

func (l *link) close(e *Engine) {
	var err error
	if l.Dimension != nil {
		err = l.Dimension.Close()
	}
	if l.Sink != nil {
		err = errors.Join(err, l.Sink.Close())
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

// brokenLink stands in for a stored table's link that cannot be made. Every use fails with the cause.
func brokenLink(def *definition, cause error) *link {
	l := &link{connector: cmp.Or(def.Options.get("connector"), httpConnector)}
	switch {
	case def.Kind == KindSink:
		l.Sink = broken{cause}
	case l.connector != httpConnector && def.Rows != 0:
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
