package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/joinery/joinery/internal/flink"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/internal/secret"
)

// job is the Flink job that this replica's script makes.
type job struct {
	*replica.Job
	text jobText
	// version differs between jobs whose texts do.
	version string
	secrets secret.Set
	broker  *broker
	logger  *slog.Logger
	// gateway is nil if someone else runs the job, and cluster if the gateway is to say where that is.
	gateway *flink.Gateway
	cluster *flink.Cluster
	// startsMu guards awaited, which marks the Starts whose topics were missing when this replica first looked.
	startsMu sync.Mutex
	awaited  map[string]bool
	// running is set while this replica leads and the job is well. lateRows is the last count that it gave.
	running  atomic.Pointer[runningJob]
	lateRows atomic.Int64
}

func newJob(fleet string, settings Settings, split *replica.Split, kafka map[string]string, b *broker, logger *slog.Logger) (j *job, err error) {
	j = &job{Job: &split.Job, broker: b, logger: logger, awaited: map[string]bool{}}
	if j.text, err = writeJob(fleet, j.Job, kafka, &j.secrets); err != nil {
		return nil, err
	}
	j.version = digest(j.text.String(), j.Logic)
	if settings.GatewayURL != "" {
		j.gateway, err = flink.NewGateway(settings.GatewayURL)
	}
	if err == nil && settings.JobManagerURL != "" {
		j.cluster, err = flink.NewCluster(settings.JobManagerURL)
	}
	return j, err
}

// jobRecord is what one leader leaves to the next, as JSON in the job topic, because a Flink cluster forgets its jobs
// when it restarts.
type jobRecord struct {
	// ID and Version are those of the last job that was submitted, or was about to be.
	ID, Version string
	// Ran is the id of the last job that the cluster accepted, and Logic is that job's.
	// Snapshot is its latest checkpoint or savepoint or, until it has one, the one that it started from.
	Ran, Logic string
	Snapshot   flink.Snapshot
	// Final says that Snapshot, if it is a savepoint, is the one with which Ran was stopped.
	Final bool
	// Pending is the Logic of ID, until that is known to run.
	Pending string
	// Copies lists the topics whose rows can be computed again, and which are therefore deleted once no job uses them.
	Copies []string
	// History outlasts a rebuild. It is nil in a record that was written before there was one.
	History *history
}

func (r *jobRecord) isAtSavepoint() bool { return strings.Contains(r.Snapshot.Path, "/savepoint-") }
func (r *jobRecord) wasStopped() bool    { return r.Final && r.isAtSavepoint() }

// A supervisor keeps the job running, for as long as its replica leads.
type supervisor struct {
	*job
	lease    *lease
	producer *producer
	record   jobRecord
	saved    string
	cluster  *flink.Cluster
	// checkpoints and savepoints are the cluster's folders.
	checkpoints, savepoints string
	// notBefore and backoff space out attempts that make Flink plan the job.
	notBefore time.Time
	backoff   retry.Backoff
	refusal   error
	// endedAt is when this leader first saw that the last job to run had ended.
	endedAt time.Time
}

// errRecord marks a failure after which this replica may no longer be the record's writer.
var errRecord = errors.New("keeping its record")

func (j *job) supervise(ctx context.Context, l *lease) (err error) {
	s := &supervisor{job: j, lease: l, backoff: retry.Backoff{First: checkInterval / 2, Max: slowestAttempt}}
	if s.producer, err = j.broker.openProducer(ctx, j.broker.jobTopic); err != nil {
		return err
	}
	defer s.producer.close()
	if err := j.broker.readAll(ctx, j.broker.jobTopic, func(_ string, value []byte) { s.saved = string(value) }); err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(cmp.Or(s.saved, "{}")), &s.record); err != nil {
		return fmt.Errorf("the topic '%s' holds something other than Joinery's record: %w", j.broker.jobTopic, err)
	}
	s.updateHistory()
	if err := s.save(ctx); err != nil {
		return err
	}
	defer j.running.Store(nil)
	for {
		err := s.reconcile(ctx)
		if ctx.Err() != nil || errors.Is(err, errRecord) {
			return err
		}
		l.report(jobTask, j.secrets.HideError(err), j.logger)
		if err == nil && s.text.inserts != "" {
			j.running.Store(&runningJob{s.cluster, s.record.ID})
		} else {
			j.running.Store(nil)
		}
		if err := retry.Sleep(ctx, checkInterval); err != nil {
			return err
		}
	}
}

func (s *supervisor) save(ctx context.Context) error {
	value, err := json.Marshal(s.record)
	if err != nil || string(value) == s.saved {
		return err
	}
	if err := s.producer.commit(ctx, []*kgo.Record{{Topic: s.broker.jobTopic, Key: []byte("job"), Value: value}}, nil); err != nil {
		return fmt.Errorf("%w: %w", errRecord, err)
	}
	s.saved = string(value)
	return nil
}

// connect asks the gateway for the address of its cluster, and for the folders of its checkpoints and savepoints.
func (s *supervisor) connect(ctx context.Context) error {
	session, err := s.gateway.Open(ctx, s.text.settings)
	if err != nil {
		return err
	}
	defer session.Close(ctx)
	s.checkpoints = strings.TrimSuffix(cmp.Or(session.Settings["execution.checkpointing.dir"], session.Settings["state.checkpoints.dir"]), "/")
	s.savepoints = cmp.Or(session.Settings["execution.checkpointing.savepoint-dir"], session.Settings["state.savepoints.dir"], s.checkpoints+"/savepoints")
	if s.checkpoints == "" {
		return errors.New("its state would not outlast it; set 'execution.checkpointing.dir' in the gateway's configuration, or with SET in the script")
	}
	s.cluster = s.job.cluster
	if s.cluster == nil {
		s.cluster, err = flink.NewCluster(session.JobManagerURL())
	}
	return err
}

// reconcile takes one step toward a running job of this version. It returns nil if there is one, and otherwise why not.
func (s *supervisor) reconcile(ctx context.Context) error {
	if s.cluster == nil {
		if err := s.connect(ctx); err != nil {
			return err
		}
	}
	jobs, err := s.cluster.Jobs(ctx)
	if err != nil {
		s.cluster = nil // it may have moved
		return err
	}
	if err := s.updateRecord(ctx, jobs); err != nil {
		return err
	}
	i := slices.IndexFunc(jobs, func(j flink.Job) bool { return j.Name == s.text.settings["pipeline.name"] && !j.Ended() })
	switch {
	case i < 0 && (s.text.inserts == "" || s.hasRunToItsEnd(jobs)):
		return nil
	case i < 0 && !s.record.wasStopped() && time.Since(s.endedAt) < flink.ReplyCacheTime+checkInterval:
		return cmp.Or(s.refusal, errSubmitting) // the cluster may not yet name its last checkpoint
	case i < 0:
		return s.attempt(ctx, s.start)
	case jobs[i].ID != s.record.ID:
		return fmt.Errorf("the cluster runs another job of that name, %s, which these replicas did not submit; cancel it, or give them another --fleet", jobs[i].ID)
	case s.record.Version != s.version && s.lease.isLive(s.record.Version):
		return errors.New("it runs another version of the script, and is upgraded once no replica has that")
	case s.record.Version != s.version:
		return s.attempt(ctx, func(ctx context.Context) error { return s.retire(ctx, jobs[i]) })
	case !jobs[i].Working():
		return s.withFailure(ctx, jobs[i].ID, "it is "+strings.ToLower(strings.Replace(jobs[i].State, "RUNNING", "starting its tasks", 1)))
	}
	s.backoff.Reset()
	return s.deleteOldCopies(ctx)
}

// hasRunToItsEnd is true of a job whose inputs are all bounded, once it has read them.
func (s *supervisor) hasRunToItsEnd(jobs []flink.Job) bool {
	finished := func(j flink.Job) bool { return j.ID == s.record.ID && j.State == "FINISHED" }
	return s.record.Version == s.version && slices.ContainsFunc(jobs, finished) && !s.record.isAtSavepoint()
}

func (s *supervisor) withFailure(ctx context.Context, id, state string) error {
	if trace := s.cluster.LastFailure(ctx, id); trace != "" {
		state += ", after this failure: " + flink.RootCause(trace)
		if strings.Contains(trace, "OffsetOutOfRangeException") {
			state += "; records were lost before they were read, so to go on, set that table's 'properties.auto.offset.reset' to 'earliest'"
		}
	}
	return errors.New(state)
}

// updateRecord brings the record up to what the cluster says.
func (s *supervisor) updateRecord(ctx context.Context, jobs []flink.Job) error {
	r := &s.record
	i := slices.IndexFunc(jobs, func(j flink.Job) bool { return j.ID == r.ID })
	if i < 0 {
		return nil
	}
	snapshot, err := s.cluster.LatestSnapshot(ctx, r.ID)
	if err != nil {
		return err
	}
	if r.Ran != r.ID && (snapshot.Path != "" || jobs[i].State == "RUNNING") {
		s.noteRunning()
	}
	if snapshot.Path != "" && snapshot.ID > r.Snapshot.ID {
		if r.wasStopped() {
			snapshot.Path = r.Snapshot.Path // a cached reply names a checkpoint that the stop has deleted
		}
		r.Snapshot = snapshot
	}
	if !jobs[i].Ended() {
		s.endedAt = time.Time{}
	} else if r.Ran == r.ID && s.endedAt.IsZero() {
		s.endedAt = time.Now()
	}
	if jobs[i].State == "FAILED" && s.refusal == nil {
		s.refusal = s.withFailure(ctx, r.ID, "it ended")
	}
	return s.save(ctx)
}

// noteRunning records that the cluster has taken the job that was last submitted.
func (s *supervisor) noteRunning() {
	r := &s.record
	if r.Version == s.version {
		s.noteWriting(r.Ran != "")
	}
	r.Ran, r.Logic, r.Final = r.ID, r.Pending, false
}

// slowestAttempt is the longest pause after Flink has refused the job.
const slowestAttempt = 30 * time.Second

// attempt runs a step unless the last was too recent. It always returns an error, since the job is not yet running.
func (s *supervisor) attempt(ctx context.Context, step func(context.Context) error) error {
	if time.Now().After(s.notBefore) {
		s.lease.report(jobTask, s.secrets.HideError(cmp.Or(s.refusal, errSubmitting)), s.logger)
		s.refusal = step(ctx)
		s.notBefore = time.Now().Add(s.backoff.Next())
	}
	return cmp.Or(s.refusal, errSubmitting)
}

var errSubmitting = errors.New("it is being submitted")

func (s *supervisor) copies() (names []string) {
	for name, topic := range s.broker.topics {
		if topic.Writer == replica.Leader || topic.Writer == replica.Flink {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (s *supervisor) deleteOldCopies(ctx context.Context) error {
	old := slices.DeleteFunc(slices.Clone(s.record.Copies), func(name string) bool { return s.broker.topics[name] != nil })
	if len(old) > 0 {
		if err := s.broker.deleteTopics(ctx, old...); err != nil {
			s.logger.Warn("topics of an earlier script are left behind", "topics", old, "error", err)
		}
	}
	s.record.Copies = s.copies()
	return s.save(ctx)
}

// lateRowsInterval is how often a JobManager collects its metrics by default.
const lateRowsInterval = 10 * time.Second

// LateRowsMetric shows the late rows that m's Flink job has dropped. It is 0 on all but the leader, and for a nil m,
// so that every server has the series that the alert rules name.
func LateRowsMetric(m *Member) prometheus.Collector {
	options := prometheus.GaugeOpts{Name: "joinery_flink_late_rows", Help: "Late rows that the Flink job has dropped, on its fleet's leader."}
	return prometheus.NewGaugeFunc(options, func() float64 {
		if m == nil || m.job == nil {
			return 0
		}
		return float64(m.job.lateRows.Load())
	})
}

// countLateRows reads the running job's count, which only Flink has, so that the leader's metrics can show it.
// It runs beside the supervisor, which a slow answer must not hold up.
func (j *job) countLateRows(ctx context.Context) {
	defer j.lateRows.Store(0) // the next leader shows it
	for retry.Sleep(ctx, lateRowsInterval) == nil {
		running := j.running.Load()
		if running == nil {
			continue
		}
		if rows, err := running.cluster.LateRows(ctx, running.id); err == nil {
			j.lateRows.Store(rows)
		} else if ctx.Err() == nil {
			j.logger.Warn("reading the Flink job's count of late rows", "error", j.secrets.HideError(err))
		}
	}
}

// runningJob says where to ask about a job whose tasks have all started.
type runningJob struct {
	cluster *flink.Cluster
	id      string
}
