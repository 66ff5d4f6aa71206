package journal

import (
	"context"
	"maps"
	"slices"
)

// A Purge says what no file of the log may hold any longer.
type Purge struct {
	// Through gives the last transaction in which a channel's records go, or 0 if they all stay.
	Through func(channel uint64) uint64
	// Exists reports whether a channel can still be read.
	Exists  func(channel uint64) bool
	Patches Patches
}

// Purge rewrites every file that holds something to remove from what is durable by now, however little that is.
func (j *Journal) Purge(ctx context.Context, purge Purge) error {
	j.trimming.Lock()
	defer j.trimming.Unlock()
	places := slices.Collect(maps.Keys(purge.Patches))
	for _, s := range j.closeSegments() {
		if err := ctx.Err(); err != nil {
			return err
		}
		cuts := map[uint64]uint64{}
		for channel, extent := range s.Channels {
			if through := purge.Through(channel); through >= extent.FirstSeq {
				cuts[channel] = min(through, extent.LastSeq)
			}
		}
		isHeld := func(at Place) bool {
			extent := s.Channels[at.Channel]
			return extent != nil && extent.FirstSeq <= at.Seq && at.Seq <= extent.LastSeq
		}
		if len(cuts) > 0 || slices.ContainsFunc(places, isHeld) {
			if err := j.rewrite(s, cuts, purge.Patches, purge.Exists); err != nil {
				return err
			}
		}
	}
	return nil
}

// closeSegments returns the full segments, once they hold all that is durable now.
func (j *Journal) closeSegments() []*segment {
	for seq := j.Synced(); ; j.Rotate() { // a rotation is passed over in the middle of a large commit
		j.index.RLock()
		segments := slices.Clone(j.segments)
		j.index.RUnlock()
		if last := len(segments) - 1; segments[last].first > seq {
			return segments[:last]
		}
	}
}
