package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/bytesize"
	"github.com/joinery/joinery/internal/problem"
)

const (
	// DefaultTransactionTime and DefaultTransactionBytes are what one transaction may use, unless Options has other figures.
	DefaultTransactionTime  = 30 * time.Second
	DefaultTransactionBytes = 512 << 20
	// budgetRows is the input for which a transaction gets that much once more.
	budgetRows = 1_000_000
	// diskSlack is how far one transaction may take the data folder past its bound.
	diskSlack = 1 << 20
)

// A budget is what a flow's transaction may use, and has used.
type budget struct {
	// ctx is set while the work can be abandoned, which it last resumed at resumed.
	ctx     context.Context
	resumed time.Time
	// pipelines lists those whose scripts the work gives way to.
	pipelines []*pipeline
	// shares is how many times the limits it may use. With none, it has no limit.
	shares int64
	time   time.Duration
	// logged counts the bytes for the log, and held those of changes that are still being worked out.
	logged, held int64
	// onDisk is the size for which the disk was last seen to have room.
	onDisk int64
	bound  sizeBound
	// hasTurn says that it belongs to a script, for which any other script is waiting.
	hasTurn bool
}

// A sizeBound says what limits a transaction's changes, besides the room on the disk itself.
type sizeBound int

const (
	withinFolder sizeBound = iota // --max-transaction-size, and the data folder's bound
	pastFolder                    // the same, but with the room that is kept for freeing space
	diskAlone
)

// abandonment is the value with which abandoned work panics.
type abandonment struct{ error }

// Abandon unwinds to the nearest Interruptible, Transact or Abandonable, which returns err.
func Abandon(err error) { panic(abandonment{err}) }

// Abandonable runs work that may call Abandon, and that then leaves nothing to be undone.
func Abandonable(work func() error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case abandonment:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	return work()
}

// Superseded is the error of a transaction that has given way to a script. It can be tried again once Done is closed.
type Superseded struct {
	Query string
	Done  <-chan struct{}
}

func (s Superseded) Error() string {
	return "a script is replacing " + s.Query + ", so the work on it was abandoned"
}

// Unwrap gives the error as a client is told it.
func (s Superseded) Unwrap() error {
	return problem.New(problem.Overloaded, "%s; try again", s.Error())
}

// Limit starts the budget of a transaction that brings in some rows.
func (flow *Flow) Limit(rows int) {
	b := &flow.budget
	b.shares, b.time, b.resumed = 1+int64(rows)/budgetRows, 0, time.Now()
	b.logged, b.held, b.onDisk, b.bound, b.hasTurn = 0, 0, 0, withinFolder, false
}

// Unlimit lets the transaction take as long, and write as much, as it needs.
func (flow *Flow) Unlimit() { flow.budget.shares = 0 }

// turnTime is how long a script's VALUES may keep another script from its turn.
const turnTime = 2 * time.Second

// YieldTurn has the transaction of a script that holds the Turn refused, if it keeps another waiting for long.
func (flow *Flow) YieldTurn() { flow.budget.hasTurn = true }

// MayOverfill lets the transaction pass the data folder's bound, because it is meant to free space.
func (flow *Flow) MayOverfill() { flow.budget.bound = max(flow.budget.bound, pastFolder) }

// IgnoreCap is for the expiry of state, without which a full folder might never shrink. Only the disk then bounds its size.
func (flow *Flow) IgnoreCap() { flow.budget.bound = diskAlone }

// Interruptible runs work, which it abandons if ctx ends, the engine closes or the flow's budget is used up. It then
// returns why, and the flow has lost its changes. It does not undo what the work did to state; Transact does.
// The hold may be nil.
func (flow *Flow) Interruptible(ctx context.Context, hold *Hold, work func()) error {
	b := &flow.budget
	if b.ctx != nil {
		work()
		return nil
	}
	b.ctx, b.resumed, b.pipelines = ctx, time.Now(), nil
	if hold != nil && hold.script == nil {
		b.pipelines = hold.written
	}
	defer func() { b.ctx, b.pipelines, b.time = nil, nil, b.time+time.Since(b.resumed) }()
	err := Abandonable(func() error {
		work()
		return nil
	})
	if err != nil {
		flow.restart()
	}
	if IsRefusal(err) {
		flow.DB.overBudget.Add(1)
	}
	return err
}

// restart drops all that abandoned work may have left in the flow.
func (flow *Flow) restart() {
	flow.Clear()
	flow.Netter.Discard()
	flow.DB.CountVisited(flow.Visited)
	flow.ApplyContext, flow.output = operator.ApplyContext{}, operator.Output{}
	flow.Failures, flow.raised, flow.running, flow.uncounted = FailureList{}, FailureList{}, nil, nil
	flow.connect()
	flow.At(flow.Time)
}

// checkTime abandons work that has run for too long, or that is no longer wanted.
func (flow *Flow) checkTime() {
	b := &flow.budget
	if b.ctx == nil {
		return
	}
	used, allowed := b.time+time.Since(b.resumed), flow.DB.options.TransactionTime*time.Duration(b.shares)
	if b.shares > 0 && used > allowed {
		Abandon(problem.New(problem.OverBudget, "%s was still at work after %s, which is all that --max-transaction-time allows one transaction, so nothing was applied; "+
			"make the query cheaper, raise that limit, or post less at a time", flow.culprit(), allowed))
	}
	if b.shares > 0 && b.hasTurn && used > turnTime && flow.DB.scripts.waiting.Load() > 0 {
		Abandon(problem.New(problem.Overloaded, "%s had been at work on this script's VALUES for over %s when another script needed to publish, so nothing was applied; "+
			"run it again, or post the rows", flow.culprit(), turnTime))
	}
	if b.shares > 0 && used < flow.DB.GraceTime {
		return
	}
	if err := cmp.Or(flow.DB.Err(), b.ctx.Err()); err != nil {
		Abandon(err)
	}
	if flow.Watch != nil {
		if err := flow.Watch(); err != nil {
			Abandon(err)
		}
	}
	for _, p := range b.pipelines {
		if script := p.replacing.Load(); script != nil && flow.running != nil && script.removes(flow.running) {
			Abandon(Superseded{flow.running.Name, script.done})
		}
	}
}

func (r *replacement) removes(query *catalog.Relation) bool {
	next := r.next.ByName[query.Name]
	return next == nil || next.Query != query.Query
}

// hold counts changes that are being worked out.
func (flow *Flow) hold(bytes int) {
	flow.budget.held += int64(bytes)
	flow.checkSize()
	flow.checkTime()
}

func (flow *Flow) checkSize() {
	b := &flow.budget
	if b.ctx == nil || b.shares == 0 {
		return
	}
	used, allowed := b.logged+b.held, flow.DB.options.TransactionBytes*b.shares
	if used > allowed && b.bound != diskAlone {
		Abandon(problem.New(problem.OverBudget, "%s took the changes past %s, which is all that --max-transaction-size allows one transaction, so nothing was applied; "+
			"have the query give fewer rows, raise that limit, or post less at a time", flow.culprit(), bytesize.Format(allowed)))
	}
	// The disk may have filled since it was measured, and the reserve is not meant for so much.
	if used-b.onDisk > minShare {
		b.onDisk = used
		if !flow.DB.Folder.Reserve.HasRoom(used) {
			Abandon(flow.errNoDisk())
		}
	}
	if used <= diskSlack || b.bound == diskAlone {
		return
	}
	room := flow.DB.room()
	if b.bound == pastFolder {
		room = flow.DB.roomToFree()
	}
	if used > room+diskSlack {
		Abandon(problem.New(problem.DiskFull, "%s took the changes past the room that the data folder has left (%s), so nothing was applied; "+
			"send less at a time, or make room", flow.culprit(), bytesize.Format(room)))
	}
}

func (flow *Flow) errNoDisk() error {
	return flow.DB.errFull("there is no room for the changes of " + flow.culprit() + ", so nothing was applied: ")
}

func (flow *Flow) culprit() string {
	switch r := flow.running; {
	case r == nil:
		return "the transaction"
	case r.Kind.IsTable():
		return "the table " + r.Name
	default:
		return fmt.Sprintf("the %s %s", r.Kind, r.Name)
	}
}

// IsRefusal reports whether an error from Transact is worth reporting, rather than the end of its caller's work.
func IsRefusal(err error) bool {
	known, ok := errors.AsType[*problem.Error](err)
	return ok && (known.Code == problem.OverBudget || known.Code == problem.DiskFull)
}
