package build

import (
	"math"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/retry"
)

// A draft can be published only once it has followed the whole log, so it pauses the posts to its pipelines for the
// last stretch. A pause has a limit. Past that the posts go on for a moment, and the draft pauses them again.
// So posts that come faster than it can follow are slowed down, and none waits for a slow build or a slow lookup.

const (
	// lastStretch is the number of rows from which a draft pauses the posts, even though it is still gaining on them.
	lastStretch = 4096
	// The limit of a pause doubles each time that a draft finds that it is not gaining on the posts.
	firstPause, longestPause = 50 * time.Millisecond, 800 * time.Millisecond
	// pauseGap is long enough for a post that has backed off from a gate to come back.
	pauseGap = 25 * time.Millisecond
	// raceInterval is long enough to even out the bursts of posts and of pauses.
	raceInterval = time.Second
	// maxSetbacks is how often a draft may come no nearer before it gives up.
	maxSetbacks = 12
)

// A pause is the state of a draft that is about to publish.
type pause struct {
	// limit is 0 until the draft begins to pause the posts.
	limit time.Duration
	// hold, turn, next and until are set during a pause.
	hold  *commit.Hold
	turn  commit.Turn
	next  *catalog.Catalog
	until time.Time
	// resumed says that posts have gone on since the draft last looked for the end of the log.
	resumed bool
}

// approach follows the log for as long as that gains on the posts.
func (d *Draft) approach() error {
	for before := math.MaxInt; ; {
		rows, err := d.catchUp(d.db.Journal.Synced())
		if err != nil || rows <= lastStretch || rows >= before || d.limit > 0 {
			return err
		}
		before = rows
	}
}

// reachEnd returns with the posts paused, and with the builds at the last transaction.
func (d *Draft) reachEnd() error {
	d.resumePosts()
	d.limit = max(d.limit, firstPause)
	for before, setbacks := math.MaxInt, 0; setbacks < maxSetbacks; {
		d.group.Flush()
		if err := d.logAhead(); err != nil {
			return err
		}
		if err := d.pausePosts(); err != nil {
			return err
		}
		d.resumed = false
		rows, err := d.catchUpLast()
		if err == nil && !d.resumed {
			err = d.answerDeferred()
		}
		if err != nil || !d.resumed {
			return err
		}
		d.resumePosts()
		if rows > 0 && rows >= before {
			d.lengthenPauses()
			setbacks++
		}
		before = rows
	}
	return problem.New(problem.Overloaded, "events arrive faster than the script's queries can take them in, so nothing was changed; "+
		"run it again when there are fewer, or make its queries or their lookups faster")
}

func (d *Draft) lengthenPauses() { d.limit = min(max(2*d.limit, firstPause), longestPause) }

// newRace returns a function that is told the rows of each step of a catch-up. It slows the posts down as soon as the
// inputs gain on the draft, because the longer that went on, the more there would be to follow.
func (d *Draft) newRace(inputs []*catalog.Relation) (took func(rows int)) {
	arrived := func() (rows int64) {
		for _, input := range inputs {
			rows += input.Runtime.Changes.Load()
		}
		return rows
	}
	followed, check := arrived(), time.Now().Add(raceInterval)
	return func(rows int) {
		followed += int64(rows)
		if time.Now().Before(check) {
			return
		}
		now := arrived()
		if now > followed+lastStretch {
			d.lengthenPauses()
		}
		followed, check = now, time.Now().Add(raceInterval)
	}
}

// pausePosts takes the draft's turn, and the gates of the pipelines that it changes. While it waits for a busy
// pipeline, it lets other scripts have their turns.
func (d *Draft) pausePosts() error {
	for patience := firstPause; d.hold == nil; patience *= 2 {
		if err := d.tryToPause(patience); err != nil {
			return err
		}
	}
	d.until = time.Now().Add(d.limit)
	return nil
}

func (d *Draft) tryToPause(patience time.Duration) (err error) {
	if d.turn, err = d.db.AwaitTurn(d.Context); err != nil {
		return err
	}
	defer func() {
		if d.hold == nil {
			d.turn.Release()
		}
	}()
	if err := d.rebase(); err != nil {
		return err
	}
	ctx, cancel := d.turn.UntilWanted(d.Context, patience)
	defer cancel()
	d.next = catalog.New(d.Relations)
	if d.hold, err = d.db.EnterToPublish(ctx, d.next, d.written()); err != nil && ctx.Err() != nil {
		return d.Context.Err()
	}
	return err
}

// resumePosts ends the pause, if there is one.
func (d *Draft) resumePosts() {
	if d.hold != nil {
		d.hold.Release()
		d.turn.Release()
		d.hold, d.resumed = nil, true
	}
}

// pace comes before each step of a catch-up, and keeps the pauses within their limit.
func (d *Draft) pace() error {
	if d.limit == 0 || (d.hold != nil && time.Now().Before(d.until)) {
		return nil
	}
	d.resumePosts()
	if err := retry.Sleep(d.Context, pauseGap); err != nil {
		return err
	}
	return d.pausePosts()
}

// fetch asks for the keys that a flow lacks. If the answer does not come within the pause, the posts go on meanwhile.
func (d *Draft) fetch(flow *commit.Flow) {
	if d.hold != nil {
		resumed := make(chan struct{})
		timer := time.AfterFunc(time.Until(d.until), func() {
			defer close(resumed)
			d.resumePosts()
		})
		defer func() {
			if !timer.Stop() {
				<-resumed
			}
		}()
	}
	flow.Remote.Fetch(d.Context)
}
