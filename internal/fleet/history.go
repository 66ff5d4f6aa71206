package fleet

// One server that takes a new script reads its stored events again, and sends its sinks the difference. A fleet can
// only read its topics again, and write everything anew. Where that would give other rows, it is refused.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/joinery/joinery/internal/kafkaadmin"
	"github.com/joinery/joinery/internal/replica"
)

// history is what earlier scripts have left in the topics.
type history struct {
	// Provided gives, by topic, those of its Provides that every script has had since its first record.
	Provided map[string][]string `json:"Shipped"`
	// Outside names the tables that a job has read from their own topics.
	Outside []string
	// Written gives, by destination, the Logic of the sink whose rows are there.
	Written map[string]string
	// Destinations gives, by sink, the one that it last had.
	Destinations map[string]string
	// Began is when the first job was about to run, and so no state is older. It is zero if that is not known.
	Began time.Time
	// Consents is the last script's number of force-rebuild lines, and ConsentedTo the Logic that the latest came with.
	Consents    int
	ConsentedTo string
}

// mixed is the Logic of a destination that has the rows of more than one query, or of an unknown one.
const mixed = "mixed"

// updateHistory takes in this replica's script.
func (s *supervisor) updateHistory() {
	r := &s.record
	// A job that ran before there was a history had no collation keys and no order, and read every Kafka table with a WATERMARK itself.
	unrecorded := r.History == nil && r.Ran != ""
	if r.History == nil {
		r.History = &history{Provided: map[string][]string{}, Written: map[string]string{}, Destinations: map[string]string{}}
	}
	r.History.Consents = min(r.History.Consents, s.Consents)
	if r.Ran == "" && r.History.Began.IsZero() {
		r.History.Began = time.Now()
	}
	if unrecorded {
		r.History.Outside = slices.Clone(s.Relayed)
		for _, sink := range s.Sinks {
			r.History.Written[destination(sink)], r.History.Destinations[sink.Name] = sink.Logic, destination(sink)
			if sink.Logic != "" && !s.hasSameLogic() {
				r.History.Written[destination(sink)] = mixed
			}
		}
	}
	for name, topic := range s.broker.topics {
		if topic.Writer != replica.EveryReplica {
			continue
		}
		before, known := r.History.Provided[name]
		r.History.Provided[name] = slices.DeleteFunc(slices.Clone(topic.Provides), func(what string) bool {
			if known {
				return !slices.Contains(before, what)
			}
			return unrecorded && (what == replica.InOrder || strings.HasPrefix(what, replica.KeyPrefix))
		})
	}
}

// noteWriting records what this script's job reads and writes. One that is restored adds to what the last job wrote.
func (s *supervisor) noteWriting(restored bool) {
	h := s.record.History
	h.Outside = slices.Compact(slices.Sorted(slices.Values(slices.Concat(h.Outside, s.Outside))))
	if s.Consents > h.Consents {
		h.Consents, h.ConsentedTo = s.Consents, s.Logic
	}
	for key, logic := range s.sinkLogic() {
		if before, known := h.Written[key]; restored && known && before != logic {
			logic = mixed
		}
		h.Written[key] = logic
	}
	for _, sink := range s.Sinks {
		h.Destinations[sink.Name] = destination(sink)
	}
}

// hasConsent reports whether this script may be rebuilt with a loss. A line that was there for an earlier edit is used up.
func (s *supervisor) hasConsent() bool {
	h := s.record.History
	return s.ForceRebuild && (s.Consents > h.Consents || h.ConsentedTo == s.Logic)
}

// hasMoved reports whether a sink has another destination than it had, which a changed ${NAME} can give it.
func (s *supervisor) hasMoved(sink replica.Sink) bool {
	before, known := s.record.History.Destinations[sink.Name]
	return known && before != destination(sink)
}

// sinkLogic is by destination, since several sinks may share one.
func (s *supervisor) sinkLogic() map[string]string {
	logic := map[string]string{}
	for _, sink := range s.Sinks {
		logic[destination(sink)] += sink.Logic
	}
	return logic
}

// spoiledSinks lists those that a rebuild would leave with stale keys, or with rows twice.
func (s *supervisor) spoiledSinks() (sinks []replica.Sink) {
	logic := s.sinkLogic()
	for _, sink := range s.Sinks {
		before, known := s.record.History.Written[destination(sink)]
		// A query with no state goes on where it was. One that is unchanged gives an upsert sink all its keys again,
		// unless it deletes some: the new job would know nothing of those that have gone since the old one stopped.
		spoiled := sink.Logic != ""
		if sink.Upsert {
			spoiled = sink.Deletes || before != logic[destination(sink)]
		}
		if known && spoiled {
			sinks = append(sinks, sink)
		}
	}
	return sinks
}

// checkRebuild refuses a rebuild that would silently leave out events, or spoil a sink.
func (s *supervisor) checkRebuild(ctx context.Context, why string) error {
	lacking, err := s.lacking(ctx)
	if err != nil {
		return s.broker.failure(err)
	}
	var faults []string
	if len(lacking) > 0 && !s.hasConsent() {
		advice := "add SET 'joinery.force-rebuild' = 'true'"
		if s.ForceRebuild {
			advice += " once more, since the one that the script has is used up"
		}
		faults = append(faults, strings.Join(lacking, ", and ")+"; to rebuild from what there is, "+advice)
	}
	if sinks := s.spoiledSinks(); len(sinks) > 0 && !s.RewriteSinks {
		var names []string
		for _, sink := range sinks {
			names = append(names, sink.Name)
		}
		faults = append(faults, "a rebuild would leave stale keys or repeated rows in "+strings.Join(names, ", ")+"; give each a new topic, "+
			"or add SET 'joinery.flink.rewrite-sinks' = 'true' to delete every key of an upsert topic first, and to write any other's rows again")
	}
	if faults == nil {
		return nil
	}
	return fmt.Errorf("%s, and %s; or, to keep the state where it fits and apply the change from now on, SET 'joinery.flink.keep-state' = 'true'",
		why, strings.Join(faults, "; also, "))
}

// lacking says what a rebuild needs that the topics do not have.
func (s *supervisor) lacking(ctx context.Context) (faults []string, err error) {
	h := s.record.History
	var gone []string
	if s.record.Ran != "" {
		gone = slices.DeleteFunc(slices.Clone(s.Relayed), func(table string) bool { return !slices.Contains(h.Outside, table) })
		gone = append(gone, s.Outside...)
	}
	for _, name := range slices.Sorted(maps.Keys(s.broker.topics)) {
		topic := s.broker.topics[name]
		if topic.Replayed && s.record.Ran != "" {
			trimmed, err := s.broker.countPastZero(ctx, name, kafkaadmin.Earliest)
			if err != nil {
				return nil, err
			}
			if trimmed > 0 {
				gone = append(gone, name)
			}
		}
		for _, what := range topic.Needs {
			if slices.Contains(h.Provided[name], what) || (!topic.Replayed && !topic.Schema.Keyed()) {
				continue
			}
			used, err := s.broker.countPastZero(ctx, name, kafkaadmin.Latest)
			if err != nil {
				return nil, err
			}
			if used == 0 {
				h.Provided[name] = append(h.Provided[name], what)
			} else if what != replica.InOrder || used > 1 {
				faults = append(faults, fmt.Sprintf("the earlier records of %s lack %s", name, what))
			}
		}
	}
	for _, sink := range s.Sinks {
		if sink.Logic == "" && s.hasMoved(sink) {
			faults = append(faults, "the new topic of "+sink.Name+" would lack its earlier rows")
		}
	}
	if s.record.Ran != "" && s.ShortestTTL > 0 && time.Since(h.Began) >= s.ShortestTTL {
		faults = append(faults, "a rebuild would bring back state that a TTL has expired")
	}
	if len(gone) > 0 {
		faults = append(faults, "a rebuild needs events that "+strings.Join(gone, ", ")+" may no longer have")
	}
	return faults, nil
}

var errLateView = errors.New("to start it with the events from now on, add SET 'joinery.force-rebuild' = 'true'")

// checkNewViews refuses to create the topic of a view or a lookup whose streams have had events, which it would lack.
func (b *broker) checkNewViews(ctx context.Context, missing []kmsg.CreateTopicsRequestTopic) error {
	for i := 0; i < len(missing) && !b.mayStartLate.Load(); i++ {
		view := b.topics[missing[i].Topic]
		for _, other := range b.topics {
			shared := slices.IndexFunc(view.Streams, func(stream string) bool { return slices.Contains(other.Streams, stream) })
			if shared < 0 {
				continue
			}
			used, err := b.countPastZero(ctx, other.Name, kafkaadmin.Latest)
			if err != nil {
				return err
			}
			if used > 0 {
				return fmt.Errorf("%s is new on the replicas, which keep no events, so it would lack those that %s has had; %w",
					view.What, view.Streams[shared], errLateView)
			}
		}
	}
	return nil
}
