package fleet

// A job goes on from the last one's state if their logic is the same. Otherwise it is rebuilt: its results are emptied,
// and it reads the topics from their start. Flink could often restore the old state into the new job, but would then
// give totals that neither script defines.

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/joinery/joinery/internal/flink"
	"github.com/joinery/joinery/internal/replica"
)

// unseenCheckpoints is how many checkpoints past the last that a leader saw are looked for.
const unseenCheckpoints = 20

// keepsState reports whether the job goes on from the last one's state. Whatever the script asks, it does not if a
// result has a new topic, because that topic would lack the rows that the state has already produced.
func (s *supervisor) keepsState() bool {
	isNew := func(name string) bool {
		return s.broker.topics[name].Writer == replica.Flink && !slices.Contains(s.record.Copies, name)
	}
	isSame := s.hasSameLogic() && !slices.ContainsFunc(s.Sinks, s.hasMoved)
	return isSame || (s.KeepState && !slices.ContainsFunc(s.copies(), isNew))
}

// hasSameLogic also accepts an older record, whose Logic lacks the part after the dot.
func (s *supervisor) hasSameLogic() bool {
	return s.record.Logic == s.Logic || strings.HasPrefix(s.Logic, s.record.Logic+".")
}

// retire stops a job of another version with a savepoint, once it is sure that this one can take its place.
func (s *supervisor) retire(ctx context.Context, old flink.Job) error {
	if s.text.inserts != "" {
		err := s.run(ctx, nil, "EXPLAIN")
		if err == nil && !s.keepsState() {
			err = s.checkRebuild(ctx, "the script changes what its state means")
		}
		if err != nil {
			return fmt.Errorf("it goes on with the earlier script: %w", err)
		}
	}
	if !old.Working() { // it cannot take a savepoint, so its last checkpoint serves
		return s.cluster.Cancel(ctx, old.ID)
	}
	path, err := s.cluster.Stop(ctx, old.ID, s.savepoints)
	if err != nil {
		return fmt.Errorf("it goes on with the earlier script: %w", err)
	}
	s.logger.Info("stopped the Flink job for an upgrade", "job", old.ID, "savepoint", path)
	s.record.Snapshot.Path, s.record.Final = path, true
	return s.save(ctx)
}

// start submits the job when none is running.
func (s *supervisor) start(ctx context.Context) (err error) {
	why := "the script changes what its state means"
	if s.record.Ran != "" && s.keepsState() {
		// A topic that has had rows was deleted if it is missing. One made in its place would silently lack them.
		isFilled := func(sink replica.Sink) bool { _, known := s.record.History.Written[destination(sink)]; return known }
		if err := s.createSinks(ctx, slices.DeleteFunc(slices.Clone(s.Sinks), isFilled)); err != nil {
			return err
		}
		why, err = s.restore(ctx)
		if why == "" {
			return err
		}
	}
	if err := s.checkRebuild(ctx, why); err != nil {
		return err
	}
	if s.record.Ran != "" {
		if err := s.run(ctx, nil, "EXPLAIN"); err != nil {
			return err
		}
		s.logger.Warn("rebuilding the Flink job from its topics", "because", why)
	}
	if err := s.commitStarts(ctx, findAnew); err != nil {
		return err
	}
	// The old state is forgotten first, because it must never be restored once its results have been emptied.
	s.record = jobRecord{Copies: s.record.Copies, History: s.record.History}
	if err := s.save(ctx); err != nil {
		return err
	}
	if err := s.emptyResults(ctx); err != nil {
		return err
	}
	if err := s.createSinks(ctx, s.Sinks); err != nil {
		return err
	}
	if err := s.emptySinks(ctx); err != nil {
		return err
	}
	return s.submit(ctx, nil)
}

// restore submits the job with the last one's state. If that cannot be done, unfit says why.
func (s *supervisor) restore(ctx context.Context) (unfit string, err error) {
	known := s.record.Snapshot
	var candidates []flink.Snapshot
	if known.Path != "" {
		candidates = append(candidates, known)
	}
	// The cluster may have forgotten the job, or answered from a cache. Each checkpoint deletes the one before,
	// so the first that exists is the last.
	for id := known.ID + 1; id <= known.ID+unseenCheckpoints && !s.record.wasStopped(); id++ {
		candidates = append(candidates, flink.Snapshot{ID: id, Path: fmt.Sprintf("%s/%s/chk-%d", s.checkpoints, s.record.Ran, id)})
	}
	for _, snapshot := range candidates {
		err := s.submit(ctx, map[string]string{"execution.state-recovery.path": snapshot.Path, "execution.state-recovery.claim-mode": "CLAIM"})
		switch {
		case err == nil:
			s.record.Snapshot = snapshot
			return "", s.save(ctx)
		case flink.Mentions(err, "Cannot map checkpoint/savepoint state", "Max parallelism mismatch", "StateMigrationException"):
			return "its state does not fit the new job", nil
		case !flink.Mentions(err, "Cannot find checkpoint or savepoint", "Cannot find meta data file"):
			return "", err
		}
	}
	return "its last checkpoint cannot be found", nil
}

// emptyResults empties the topics of views that an earlier job has written.
func (s *supervisor) emptyResults(ctx context.Context) error {
	for name, topic := range s.broker.topics {
		if topic.Writer != replica.Flink || !slices.Contains(s.record.Copies, name) {
			continue
		}
		if err := s.broker.empty(ctx, topic); err != nil {
			return fmt.Errorf("emptying the topic '%s': %w", name, err)
		}
	}
	return nil
}

// submit records the job's id first. So a leader that follows can tell this job from a stranger's.
func (s *supervisor) submit(ctx context.Context, restore map[string]string) error {
	id := make([]byte, 16)
	_, _ = rand.Read(id) // it never fails
	r := &s.record
	r.ID, r.Version, r.Pending = hex.EncodeToString(id), s.version, s.Logic
	r.Copies = slices.Compact(slices.Sorted(slices.Values(append(s.copies(), r.Copies...))))
	if err := s.save(ctx); err != nil {
		return err
	}
	settings := map[string]string{"$internal.pipeline.job-id": r.ID}
	maps.Copy(settings, restore)
	if err := s.run(ctx, settings, "EXECUTE"); err != nil {
		return err
	}
	s.logger.Info("submitted the Flink job", "job", r.ID, "from", restore["execution.state-recovery.path"])
	s.noteRunning()
	return s.save(ctx)
}

// run has the gateway EXECUTE or EXPLAIN the job.
func (s *supervisor) run(ctx context.Context, more map[string]string, verb string) error {
	settings := maps.Clone(s.text.settings)
	maps.Copy(settings, more)
	session, err := s.gateway.Open(ctx, settings)
	if err != nil {
		return err
	}
	defer session.Close(ctx)
	for _, statement := range append(slices.Clip(s.text.definitions), verb+" "+s.text.inserts) {
		err := session.Run(ctx, statement)
		if _, refused := errors.AsType[*flink.Refusal](err); refused {
			head, _, _ := strings.Cut(statement, " (")
			head, _, _ = strings.Cut(head, "\n")
			return fmt.Errorf("the gateway refuses %s: %w", strings.TrimSuffix(head, " BEGIN"), err)
		} else if err != nil {
			return err
		}
	}
	return nil
}
