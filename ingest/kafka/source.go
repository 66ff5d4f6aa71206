package kafka

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/kafkatable"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

const (
	// Offsets are committed to the group every groupInterval. The commit at shutdown may take lastCommitTimeout.
	groupInterval, lastCommitTimeout = time.Second, time.Second
	// A retriable error, as after a change of leader, is retried this many times before it is reported.
	quietRetries, retryPause = 8, 250 * time.Millisecond
)

// errRepartitioned ends a reading so that another can start with the new partitions.
var errRepartitioned = errors.New("the partitions have changed")

type source struct {
	layout  layout
	cluster kafkatable.Cluster
	// Either topics or pattern is set.
	topics  []string
	pattern *regexp.Regexp

	start, end     bound
	group, reset   string
	commitsToGroup bool
	readCommitted  bool
	discovery      time.Duration // 0 for none

	// onReplica says that only the script can change the options. mark is set on a member, and is its offsets' metadata.
	onReplica bool
	mark      string

	// holdsRows marks a table with a key or a changelog, as opposed to a stream.
	holdsRows bool

	eventTime func([]row.Value) row.Value // nil without a WATERMARK
	logger    *slog.Logger
}

func (s *source) isBounded() bool { return s.end.mode != unbounded }
func (s *source) Close() error    { return nil }

// howToSet begins the advice to set an option.
func (s *source) howToSet() string {
	if s.onReplica {
		return "restart the replicas with the script changed to set"
	}
	return "use ALTER TABLE to set"
}

func (s *source) InterleaveBy(eventTime func([]row.Value) row.Value) { s.eventTime = eventTime }

// A session is one call of Run.
type session struct {
	*source
	client  *kgo.Client
	decoder *decoder
	emit    func(connector.Events) error
	// stored is the last position that the engine committed, and uncommittedPosition holds it until the group has it.
	stored              []byte
	uncommittedPosition atomic.Pointer[position]
	// unsynced is the stored position while it may not be on disk yet, and so is kept from the group.
	unsynced *position
	// loading marks a call of Load, and caughtUp says that the engine has been told so.
	loading, caughtUp bool
}

// A reading is the part of a session in which the partitions and their leaders stay the same.
type reading struct {
	*session
	partitions map[partitionID]*partition
	ordered    []*partition // by topic and number
	// absent keeps the offsets of the pattern's topics that are gone, in case they are only hidden for a while.
	absent map[string]topicPosition
	queue  queue
	round  uint64
	// hasFetched says that a round has succeeded.
	hasFetched bool

	history
	refill refill

	rows      row.Batch
	unchanged []connector.Unchanged
	rejected  []connector.Rejection
	progress  progress
}

func (s *source) Run(ctx context.Context, schema *row.Schema, stored []byte, emit func(connector.Events) error) error {
	return s.run(ctx, schema, &session{source: s, emit: emit, stored: stored})
}

// Load implements connector.Loader.
func (s *source) Load(ctx context.Context, schema *row.Schema, emit func(connector.Events) error) error {
	return s.run(ctx, schema, &session{source: s, emit: emit, loading: true})
}

func (s *source) run(ctx context.Context, schema *row.Schema, run *session) error {
	decoder, bad := s.layout.newDecoder(schema)
	if bad != nil {
		return bad
	}
	client, err := s.cluster.NewClient()
	if err != nil {
		return err
	}
	defer client.Close()
	run.client, run.decoder = client, decoder
	if s.commitsToGroup && !run.loading {
		var committer sync.WaitGroup
		defer committer.Wait()
		committing, stop := context.WithCancel(ctx)
		defer stop()
		committer.Go(func() { run.commitToGroup(committing) })
	}
	for failures := 0; ; failures++ {
		r := &reading{session: run, partitions: map[partitionID]*partition{}, rows: row.Batch{Width: len(schema.Columns)}}
		err := r.read(ctx)
		if r.hasFetched {
			failures = 0
		}
		if errors.Is(err, errRepartitioned) {
			continue
		}
		if !kerr.IsRetriable(err) || failures >= quietRetries {
			return err
		}
		if err := retry.Sleep(ctx, retryPause); err != nil {
			return err
		}
	}
}

// read returns nil at the end of a bounded source.
func (r *reading) read(ctx context.Context) error {
	var stored *position
	if r.stored != nil {
		if err := json.Unmarshal(r.stored, &stored); err != nil {
			return fmt.Errorf("the table's stored position is not one of Kafka's; drop the table and create it again: %w", err)
		}
	}
	if stored != nil && stored.Topics == nil {
		stored = nil // it is a replica's share of a group
	}
	if err := r.begin(ctx, stored); err != nil {
		return err
	}
	if err := r.dropGoneRows(ctx); err != nil { // a crash may have left a truncate or a sweep undone
		return err
	}
	for described := time.Now(); ; {
		if err := r.step(ctx); err != nil || r.isFinished() {
			return err
		}
		if r.discovery > 0 && !r.isBounded() && time.Since(described) >= r.discovery {
			if changed, err := r.hasChanged(ctx); err != nil {
				return err
			} else if changed {
				return errRepartitioned
			}
			described = time.Now()
		}
	}
}

func (r *reading) step(ctx context.Context) error {
	if err := r.takePrefetched(ctx); err != nil {
		return err
	}
	if err := r.fetch(ctx); err != nil {
		return err
	}
	if err := r.findEmptyTails(ctx); err != nil {
		return err
	}
	r.prefetch(ctx)
	if err := r.merge(); err != nil {
		return err
	}
	if err := r.flush(); err != nil {
		return err
	}
	if err := r.dropGoneRows(ctx); err != nil {
		return err
	}
	// A sweep that is put off for a topic being filled again does not hold up lookups.
	catchesUp := !r.caughtUp && r.hasReadBacklog()
	if r.hasFetched && !catchesUp {
		return nil
	}
	r.hasFetched, r.caughtUp = true, r.caughtUp || catchesUp
	if err := r.emit(connector.Events{CaughtUp: catchesUp}); err != nil { // clears the table's last error
		return err
	}
	r.noteSynced(r.position()) // a crash may have come before the group heard of it
	return nil
}

func (r *reading) isFinished() bool {
	if r.loading && r.caughtUp {
		return true
	}
	return r.isBounded() && !slices.ContainsFunc(r.ordered, func(p *partition) bool { return !p.hasReached(p.end) })
}

// flush commits what has been taken with the position after it, if either is new.
func (r *reading) flush() error {
	at := r.position()
	encoded, err := json.Marshal(at)
	if err != nil {
		return err
	}
	isNew := !bytes.Equal(encoded, r.stored) || len(r.rejected) > 0
	if !isNew && r.unsynced == nil {
		return r.reportSilence()
	}
	events := connector.Events{Rows: &r.rows, Unchanged: r.unchanged, Position: encoded, Rejected: r.rejected, Pipelined: isNew && r.hasMore()}
	if err := r.emitWithProgress(events); err != nil {
		return err
	}
	clear(r.rows.Values)
	r.rows.Truncate(0)
	r.unchanged, r.rejected = nil, nil
	r.stored = encoded
	if !events.Pipelined {
		r.noteSynced(at)
		return nil
	}
	if r.unsynced != nil {
		r.noteSynced(r.unsynced)
	}
	r.unsynced = at
	return nil
}

// hasMore reports whether records are known to follow those that have been taken.
func (r *reading) hasMore() bool {
	return slices.ContainsFunc(r.ordered, func(p *partition) bool { return len(p.waiting) > 0 || (p.needsFetch() && p.hasBacklog()) })
}

// noteSynced lets the group have a position that is on disk.
func (s *session) noteSynced(at *position) {
	s.uncommittedPosition.Store(at)
	s.unsynced = nil
}

// commitToGroup tells the group of each new position until ctx ends. The source does not depend on it, so a failure is only logged.
func (s *session) commitToGroup(ctx context.Context) {
	failing := false
	tell := func(ctx context.Context) {
		at := s.uncommittedPosition.Swap(nil)
		if at == nil || len(at.Topics) == 0 {
			return
		}
		err := s.commit(ctx, at)
		if err != nil {
			s.uncommittedPosition.CompareAndSwap(nil, at)
		}
		if err != nil && !failing && ctx.Err() == nil {
			s.logger.Warn("committing offsets to the Kafka group failed, as it does if other consumers are in it", "group", s.group, "error", err)
		}
		failing = err != nil
	}
	for retry.Sleep(ctx, groupInterval) == nil {
		tell(ctx)
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastCommitTimeout)
	defer cancel()
	tell(last)
}
