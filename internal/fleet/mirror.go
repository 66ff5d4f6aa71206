package fleet

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

// A mirror is the source of a table that holds a copy of a compacted topic. It first reads up to where the topic
// ended when the replica started, since until then the table may lack rows that were acknowledged.
type mirror struct {
	backlog, live connector.Source
	*progress
}

type progress struct{ caughtUp, failed atomic.Bool }

func (t *transport) mirrorConnector() connector.Factory {
	declare := func(connector.Definition) connector.Traits { return connector.Traits{Source: true} }
	return connector.Factory{Declare: declare, Open: t.newMirror}
}

func (t *transport) newMirror(def connector.Definition) (connector.Table, error) {
	if t.mirrors[def.Name] == nil {
		return connector.Table{}, problem.New(problem.BadSQL, "the connector '%s' is Joinery's own", replica.Connector)
	}
	topic := t.split.Topics[def.Name].Name
	backlog, err := t.broker.source(topic, def, map[string]string{"scan.bounded.mode": "latest-offset"})
	if err != nil {
		return backlog, err
	}
	live, err := t.broker.source(topic, def, nil)
	return connector.Table{Source: mirror{backlog.Source, live.Source, t.mirrors[def.Name]}}, err
}

func (mirror) Close() error { return nil }

func (m mirror) Run(ctx context.Context, schema *row.Schema, position []byte, emit func(connector.Events) error) error {
	if !m.caughtUp.Load() {
		err := m.backlog.Run(ctx, schema, position, func(events connector.Events) error {
			if events.Position != nil {
				position = events.Position
			}
			return emit(events)
		})
		m.failed.Store(err != nil)
		if err != nil {
			return err
		}
		m.caughtUp.Store(true)
	}
	return m.live.Run(ctx, schema, position, emit)
}

// IsBehind implements replica.Transport.
func (t *transport) IsBehind(table string) bool {
	return t.mirrors[table] != nil && !t.mirrors[table].caughtUp.Load()
}

// awaitMirrors keeps a starting replica from serving part of a view. With Kafka down, it serves what it has.
func (t *transport) awaitMirrors(ctx context.Context) {
	for _, m := range t.mirrors {
		for !m.caughtUp.Load() && !m.failed.Load() && t.BrokerFault() == "" {
			if retry.Sleep(ctx, 10*time.Millisecond) != nil {
				return
			}
		}
	}
}
