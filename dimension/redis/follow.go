package redis

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/row"
)

const tierName = "redis"

// share answers a Periodic scan: from Redis while another server keeps that fresh, and otherwise from the source.
func (s *scan) share(ctx context.Context) (connector.Version, error) {
	s.seen = s.tryPoll(ctx, takeLease)
	if !s.hasCopy() {
		return s.readSource(ctx)
	}
	p, next, tier := s.seen.copy, s.from, ""
	newer := s.from.precedes(p, s.token)
	if newer && p.Revision != s.from.revision {
		// Even a new scanner catches up first, so that its deltas lead on from what the others hold.
		version, err := s.follow(ctx)
		if err == nil || ctx.Err() != nil || !s.restart() {
			return version, err
		}
		if !errors.Is(err, errNoCopy) {
			s.cache.outage.note(s.logger, err)
		}
		return s.readSource(ctx)
	}
	if newer {
		next = s.adopted(s.from.position)
	}
	// The same rows are as fresh as their latest read, whoever made it.
	if p.Revision == s.from.revision {
		next.asOf, tier = dimension.Later(next.asOf, s.seen.asOf()), tierName
	}
	if s.leads() || time.Since(next.asOf) > s.maxCopyAge(p) {
		return s.readSource(ctx)
	}
	s.advance(next, nil, false)
	return connector.Version{AsOf: next.asOf, Tier: tier, Position: next.enginePosition()}, connector.ErrUnchanged
}

func (s *scan) hasCopy() bool {
	return s.seen != nil && s.seen.copy != nil && s.seen.copy.Shape == s.from.shape
}

// precedes reports whether the copy was certainly read after the rows that are held.
func (h *heldRows) precedes(p *pointer, token string) bool {
	if p.Stamp.Epoch == h.stamp.Epoch {
		return p.Stamp.Seq > h.stamp.Seq
	}
	return p.Pings[token] >= h.proof
}

// maxCopyAge is the age at which a follower reads the source itself, whoever has the lease.
func (t *table) maxCopyAge(p *pointer) time.Duration {
	limit := 3*t.pace + p.Slack + leaseMargin
	if t.maxStaleness > 0 {
		return min(limit, t.maxStaleness-t.pace-leaseMargin)
	}
	return limit
}

// adopted returns what the engine will hold once it has the copy.
func (s *scan) adopted(position []byte) heldRows {
	p, next := s.seen.copy, s.from
	if p.Revision != next.revision {
		next.setRevision(p.Revision)
	}
	next.position, next.led = position, false
	next.stamp, next.pings = p.Stamp, p.Pings
	next.asOf, next.proof = dimension.Later(next.asOf, s.seen.asOf()), s.pinged.Load()+1
	if p.ForcedAt != 0 {
		next.forcedAt = s.seen.local(p.ForcedAt)
	}
	return next
}

// follow emits the deltas that lead from the rows held to the copy, or else the whole copy.
func (s *scan) follow(ctx context.Context) (connector.Version, error) {
	p, reader := s.seen.copy, s.store.newReader(s.request.Schema, s.emit)
	deltas, partial := p.since(s.from.revision)
	partial = partial && s.request.Reason != connector.FirstLoad && s.request.Delete != nil
	position, err := s.store.position(ctx, p)
	if err == nil && partial {
		reader.remove = s.remove
		err = reader.readDeltas(ctx, deltas)
	} else if err == nil {
		err = reader.readWhole(ctx, p)
	}
	if err != nil {
		return connector.Version{}, s.store.dropIfBroken(ctx, p, err)
	}
	next := s.adopted(position)
	settle := s.awaitCommit(func(committed bool) {
		if committed {
			s.advance(next, nil, false)
		} else {
			s.resign()
		}
	})
	return connector.Version{
		AsOf: next.asOf, ForcedAt: next.forcedAt, Tier: tierName, Copied: true,
		Partial: partial, Position: next.enginePosition(), Settle: settle,
	}, nil
}

// load answers a FirstLoad. The copy serves if the source can bring it up to date, or cannot be reached.
func (s *scan) load(ctx context.Context) (version connector.Version, cause error) {
	s.seen, cause = s.tryPoll(ctx, takeLease), errNoCopy
	if s.hasCopy() && s.seen.copy.Position != "" && s.request.Restart != nil {
		version, cause = s.topUp(ctx)
	}
	if errors.Is(cause, errNoCopy) && s.restart() {
		version, cause = s.readSource(ctx)
	}
	if !errors.Is(cause, dimension.ErrUnreachable) || !s.restart() {
		return version, cause
	}
	s.resign()
	var err error
	if s.seen, err = s.findCopy(ctx); err == nil && !s.hasCopy() {
		err = errOtherSchema
	} else if err == nil {
		version, err = s.follow(ctx)
	}
	if err != nil {
		s.logNoCopy(err)
		return connector.Version{}, cause
	}
	s.logger.Warn("loaded the copy in Redis, since the source is unreachable", "as_of", version.AsOf, "cause", cause)
	return version, nil
}

// topUp asks the source what differs from the copy, and takes the rest from Redis. If Redis fails, it returns errNoCopy.
func (s *scan) topUp(ctx context.Context) (connector.Version, error) {
	p, request := s.seen.copy, s.request
	position, err := s.store.position(ctx, p)
	if err != nil {
		return connector.Version{}, errNoCopy
	}
	request.Reason = connector.Manual
	request.Position = position
	request.Delete = func([]row.Value) {}
	var unreadable atomic.Bool
	request.Held = func(ctx context.Context, emit func(*row.Batch) error) error {
		if s.current().stamp != (stamp{}) && s.request.Held != nil { // the load is committed
			return s.request.Held(ctx, emit)
		}
		err := s.store.newReader(request.Schema, emit).readWhole(ctx, p)
		unreadable.Store(err != nil)
		return err
	}
	version, noted, err := s.record(ctx, request)
	if err != nil && unreadable.Load() {
		return connector.Version{}, errNoCopy
	} else if err != nil {
		return connector.Version{}, err
	}
	if !version.Partial {
		return s.offer(version, noted), nil
	}
	reader := s.store.newReader(request.Schema, s.emit)
	reader.gone = version.Gone
	if noted.overflow || reader.skip(noted.records) != nil || s.store.dropIfBroken(ctx, p, reader.readWhole(ctx, p)) != nil {
		if version.Settle != nil {
			version.Settle(false)
		}
		return connector.Version{}, errNoCopy
	}
	s.from.revision, version.Gone = p.Revision, nil
	version = s.offer(version, noted)
	version.Partial, version.Tier = false, tierName
	return version, nil
}

// findCopy is for when the source is unreachable, so it waits for Redis even during an outage.
func (t *table) findCopy(ctx context.Context) (*sharedState, error) {
	seen, err := t.poll(ctx, leaveLease)
	if err == nil && seen.copy == nil {
		return nil, errNoCopy
	}
	return seen, err
}

func (t *table) logNoCopy(err error) {
	t.logger.Warn("the source is unreachable, and Redis cannot stand in", "error", err)
}
