package enrich

import (
	"context"
	"time"

	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
)

// tickInterval is how late a timer may fire that no event brings on.
const tickInterval = 100 * time.Millisecond

type watermarkDefinition struct {
	Column string `json:"column"`
	Expr   string `json:"expr"`
}

// bindWatermark binds a table's WATERMARK: as written, if that is at hand, so that an error has its place.
func (r *relation) bindWatermark(functions *plan.Functions, written *sql.Watermark) (err error) {
	if r.source.Watermark = nil; r.Watermark == nil {
		return nil
	}
	if written == nil {
		written = &sql.Watermark{Column: sql.Ident{Name: r.Watermark.Column}}
		if written.Expr, err = sql.ParseExpr(r.Watermark.Expr); err != nil {
			return err
		}
	}
	if r.source.Watermark, err = plan.BindWatermark(written, r.schema, r.source.Columns, functions); err != nil {
		return err
	}
	if r.source.Watermark.Idle = r.link.idleTimeout; r.link.Source != nil && r.link.Source.Bounded() {
		r.source.Watermark.Ended = r.link.exhausted.Load
	}
	return nil
}

func (e *Engine) keepTime(ctx context.Context) {
	for pause(ctx, tickInterval) {
		e.fireTimers(operator.Ticking)
	}
}

// fireTimers runs the queries whose timers have come due with no event.
func (e *Engine) fireTimers(phase operator.Phase) {
	for _, q := range e.catalog.Load().timed {
		if q.program.Ticks || phase == operator.Finishing {
			e.runAlone(q.ID, func(t *txn, q *relation) {
				if t.Phase = phase; q.program.Timeline != nil && q.program.Timeline.Due(&t.Tx) {
					t.run(q)
				}
			})
		}
	}
}
