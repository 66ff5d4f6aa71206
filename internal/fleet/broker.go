package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/joinery/joinery/connector"
	kafkasource "github.com/joinery/joinery/ingest/kafka"
	"github.com/joinery/joinery/internal/kafkaadmin"
	"github.com/joinery/joinery/internal/kafkatable"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/internal/secret"
	"github.com/joinery/joinery/row"
)

const checkTimeout = 5 * time.Second

// broker is the Kafka cluster that has the fleet's own topics.
type broker struct {
	fleet      string
	properties map[string]string
	cluster    kafkatable.Cluster
	admin      *kgo.Client
	// jobTopic has the leader's record of the job. It is among the topics.
	jobTopic string
	topics   map[string]*replica.Topic // by their own names
	fault    atomic.Pointer[string]
	// mayStartLate allows a view's topic to be created although its streams have had events.
	mayStartLate atomic.Bool
}

func newBroker(fleet string, written map[string]string, topics map[string]*replica.Topic) (b *broker, err error) {
	b = &broker{fleet: fleet, jobTopic: "joinery." + fleet + ".joinery_job"}
	if b.properties, err = expand(written, new(secret.Set)); err != nil {
		return nil, err
	}
	options := connector.NewOptions(b.properties)
	b.cluster = kafkatable.ReadCluster(options)
	if _, err := options.Check(); err != nil {
		return nil, fmt.Errorf("--kafka and --kafka-option: %w", err)
	}
	b.topics = map[string]*replica.Topic{b.jobTopic: {Name: b.jobTopic, Schema: rawSchema}}
	for _, topic := range topics {
		b.topics[topic.Name] = topic
	}
	b.fault.Store(new(""))
	b.admin, err = b.cluster.NewClient()
	return b, err
}

// check creates the topics that are missing, and notes whether Kafka answers. It fails only if the script is at fault.
func (b *broker) check(ctx context.Context, logger *slog.Logger) error {
	checking, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	fault := ""
	err := b.createMissing(checking)
	if ctx.Err() != nil {
		return nil
	}
	if errors.Is(err, errLateView) {
		b.fault.Store(new(err.Error()))
		return err
	}
	if err != nil {
		fault = b.failure(err).Error()
	}
	if before := *b.fault.Swap(&fault); before == "" && fault != "" {
		logger.Warn("posts are refused until Kafka is back", "error", fault)
	} else if before != "" && fault == "" {
		logger.Info("Kafka works again")
	}
	return nil
}

// onCluster runs a step on the cluster of one of the script's tables, which need not be the fleet's.
func (b *broker) onCluster(properties map[string]string, step func(*broker) error) error {
	other, err := newBroker(b.fleet, properties, nil)
	if err != nil {
		return err
	}
	defer other.admin.Close()
	return step(other)
}

func (b *broker) failure(err error) error {
	return fmt.Errorf("cannot use Kafka at %s: %w", b.cluster.Servers[0], err)
}

// source reads what is committed in one of the topics, from its start.
func (b *broker) source(topic string, def connector.Definition, more map[string]string) (connector.Table, error) {
	options := maps.Clone(b.properties)
	factory := kafkasource.Factory(connector.Factory{})
	maps.Copy(options, map[string]string{"topic": topic, "value.format": "json", "scan.startup.mode": "earliest-offset", "properties.isolation.level": "read_committed"})
	if def.Schema.Keyed() {
		maps.Copy(options, map[string]string{"key.format": "json", "properties.auto.offset.reset": "earliest"})
		factory = kafkasource.UpsertFactory(connector.Factory{})
	}
	maps.Copy(options, more)
	def.Options = connector.NewOptions(options)
	def.Consumed, def.Fleet = true, b.fleet
	table, err := factory.Open(def)
	if err == nil {
		_, err = def.Options.Check()
	}
	return table, err
}

var rawSchema = row.Schema{Columns: []row.Column{{Name: "key", Type: row.BytesType}, {Name: "value", Type: row.BytesType}}, Key: []int{0}}

// readAll visits the records that a compacted topic has now, in order. A tombstone's value is nil.
func (b *broker) readAll(ctx context.Context, topic string, visit func(key string, value []byte)) error {
	table, err := b.source(topic, connector.Definition{Name: topic, Schema: rawSchema},
		map[string]string{"key.format": "raw", "value.format": "raw", "value.fields-include": "EXCEPT_KEY", "scan.bounded.mode": "latest-offset"})
	if err != nil {
		return err
	}
	return table.Source.Run(ctx, &rawSchema, nil, func(events connector.Events) error {
		for i := 0; events.Rows != nil && i < events.Rows.Len(); i++ {
			record, value := events.Rows.Row(i), []byte(nil)
			if events.Rows.Weights[i] > 0 {
				value = slices.Clone(record[1].Bytes())
			}
			visit(strings.Clone(record[0].Text()), value)
		}
		return nil
	})
}

// committed reports whether the transaction that a ticket names has committed, once that is decided. See producer.
func (b *broker) committed(ctx context.Context, ticket string) (committed, decided bool, err error) {
	counterGroup, digits, _ := strings.Cut(ticket, " ")
	number, _ := strconv.ParseInt(digits, 10, 64)
	for _, stable := range []bool{false, true} { // a busy producer's counter is seldom stable, but soon past the number
		offsets, _, err := kafkaadmin.FetchOffsets(ctx, b.admin, counterGroup, kafkaadmin.Partitions{b.jobTopic: {0}}, stable)
		switch counter, found := offsets[kafkaadmin.Partition{Topic: b.jobTopic}]; {
		case kerr.IsRetriable(err):
			return false, false, nil
		case err != nil:
			return false, false, b.failure(err)
		case found && counter >= number:
			return true, true, nil
		}
	}
	return false, true, nil
}
