// Package fleet makes a server one of several that run the same script. Redis has what they must agree on, Kafka
// their rows, and Flink their stateful views; they never talk to each other.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/enrich/replicated"
	"github.com/joinery/joinery/internal/redisurl"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/internal/retry"
)

// Settings are the flags of a replica.
type Settings struct {
	// Name is shared by the replicas of one script. By default it is the script's.
	Name  string
	Redis string
	// Flink moves the stateful views there. Without a GatewayURL, someone else runs the job.
	Flink                     bool
	GatewayURL, JobManagerURL string
	// Kafka lists the brokers for the fleet's own topics, and KafkaOptions has more properties as key=value.
	Kafka        string
	KafkaOptions []string
}

var fleetName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func (s Settings) nameFor(script enrich.Script) (string, error) {
	name := cmp.Or(s.Name, strings.TrimSuffix(script.Name, filepath.Ext(script.Name)))
	if !fleetName.MatchString(name) {
		return "", fmt.Errorf("the fleet's name, %q, must have 1 to 64 letters, digits, hyphens and underscores; set one with --fleet", name)
	}
	return name, nil
}

// Member is this server's part in a fleet.
type Member struct {
	// Engine and Script are what the server is to open and apply.
	Engine enrich.Config
	Script enrich.Script

	name   string
	role   *replica.Role
	engine *replicated.Engine
	logger *slog.Logger
	redis  redis.UniversalClient
	// These are nil without Flink.
	transport *transport
	job       *job

	ctx  context.Context
	stop context.CancelFunc
	work sync.WaitGroup
}

// Join prepares a replica of a script. Redis, Kafka and Flink may all be down.
func Join(ctx context.Context, settings Settings, config enrich.Config, script enrich.Script) (_ *Member, err error) {
	m := &Member{Engine: config, Script: script, logger: config.Logger}
	if m.name, err = settings.nameFor(script); err != nil {
		return nil, err
	}
	at, err := redisurl.Parse(settings.Redis, nil)
	if err != nil {
		return nil, fmt.Errorf("--redis: %w", err)
	}
	m.redis = at.NewClient()
	m.ctx, m.stop = context.WithCancel(context.Background())
	shared := &keys{redis: m.redis, prefix: "joinery:fleet:" + m.name + ":key:", logger: m.logger}
	m.role = &replica.Role{Fleet: m.name, Keys: shared, Groups: groups{m.redis, "joinery:fleet:" + m.name + ":groups"}}
	if !settings.Flink {
		return m, nil
	}
	if err := m.joinFlink(ctx, settings); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	shared.committed = m.transport.broker.committed
	m.transport.keys = shared
	return m, nil
}

func (m *Member) joinFlink(ctx context.Context, settings Settings) error {
	folder, split, err := loadSplit(ctx, m.Engine, m.Script, m.name)
	if err != nil {
		return err
	}
	for _, warning := range split.Warnings {
		m.logger.Warn(warning)
	}
	properties, err := settings.kafkaProperties(split)
	if err != nil {
		return err
	}
	broker, err := newBroker(m.name, properties, split.Topics)
	if err != nil {
		return err
	}
	m.transport = newTransport(broker, split)
	if m.job, err = newJob(m.name, settings, split, properties, broker, m.logger); err != nil {
		return err
	}
	m.transport.job, m.transport.lease = m.job, newLease(m.redis, m.name, m.job)
	m.role.Split, m.role.Transport = split, m.transport
	m.Engine.Dir = folder
	m.Engine.Connectors = maps.Clone(m.Engine.Connectors)
	m.Engine.Connectors[replica.Connector] = m.transport.mirrorConnector()
	m.Script.SQL = split.ReplicaSQL
	broker.mayStartLate.Store(split.Job.ForceRebuild || split.Job.KeepState)
	return broker.check(ctx, m.logger)
}

// Open opens the engine in this replica's role.
func (m *Member) Open() (_ *replicated.Engine, err error) {
	m.engine, err = replicated.Open(m.Engine, m.role)
	return m.engine, err
}

// Start begins the work that needs the engine, once that has applied the script. It returns when the replica can serve.
func (m *Member) Start(ctx context.Context) {
	if m.transport == nil {
		return
	}
	removeOtherSplits(m.Engine.Dir, m.logger)
	_ = m.job.commitStarts(ctx, leaveKnown) // the leader tries again, and shows why it fails
	m.work.Go(func() {
		for retry.Sleep(m.ctx, checkInterval) == nil {
			_ = m.transport.broker.check(m.ctx, m.logger) // the status shows it
		}
	})
	m.work.Go(func() { m.transport.lease.run(m.ctx, m.logger, m.lead) })
	m.transport.awaitMirrors(ctx)
}

// lead does what only one replica may: it copies tables to their topics, and looks after the job.
func (m *Member) lead(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	lease := m.transport.lease
	keepRunning := func(what string, task func(context.Context, func()) error) {
		tasks.Go(func() {
			for err := ctx.Err(); err == nil; err = retry.Sleep(ctx, checkInterval) {
				// A task that starts fences any other writer of its topic, so the lease must be known to hold.
				if !lease.isConfirmed() {
					continue
				}
				if err := task(ctx, func() { lease.report(what, nil, m.logger) }); ctx.Err() == nil {
					lease.report(what, err, m.logger)
				}
			}
		})
	}
	for table, topic := range m.transport.split.Topics {
		if topic.Writer == replica.Leader {
			keepRunning("copying "+table+" to Kafka", (&publisher{engine: m.engine, broker: m.transport.broker, table: table, topic: topic}).run)
		}
	}
	keepRunning("keeping the job's first offsets", func(ctx context.Context, working func()) error {
		if err := m.job.commitStarts(ctx, renewKnown); err != nil {
			return err
		}
		working()
		return retry.Sleep(ctx, renewalInterval)
	})
	if m.job.gateway != nil {
		keepRunning(jobTask, func(ctx context.Context, _ func()) error { return m.job.supervise(ctx, lease) })
		tasks.Go(func() { m.job.countLateRows(ctx) })
		return
	}
	keepRunning("creating the sinks' topics", func(ctx context.Context, working func()) error {
		if err := m.job.createSinks(ctx, m.job.Sinks); err != nil {
			return err
		}
		working()
		<-ctx.Done()
		return nil
	})
}

// Stop ends what Start began. The engine must still be open.
func (m *Member) Stop() {
	m.stop()
	m.work.Wait()
}

// Close is for after the engine has closed.
func (m *Member) Close() error {
	m.Stop()
	if m.transport != nil {
		m.transport.close()
	}
	return m.redis.Close()
}

// checkInterval is the pause between two looks at Kafka, at the lease, and at the job.
const checkInterval = time.Second
