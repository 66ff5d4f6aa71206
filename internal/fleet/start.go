package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/joinery/joinery/internal/kafkaadmin"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/internal/secret"
)

// The job begins to read a user's topic at offsets that the replicas commit to a group, which has no other use.

// renewalInterval is well within the time for which a broker keeps the offsets of a group with no members.
const renewalInterval = time.Hour

// A startPolicy says what becomes of the offsets that a group has already.
type startPolicy int

const (
	leaveKnown startPolicy = iota
	renewKnown
	// findAnew is for a job with no state, which starts from what the topic has now.
	findAnew
)

// commitStarts gives each start's group an offset for every partition.
func (j *job) commitStarts(ctx context.Context, policy startPolicy) (err error) {
	j.startsMu.Lock()
	defer j.startsMu.Unlock()
	for _, start := range j.Starts {
		fault := j.broker.onCluster(start.Cluster, func(b *broker) error { return j.commitStart(ctx, b, start, policy) })
		if fault != nil {
			err = cmp.Or(err, fmt.Errorf("finding where to start reading %s: %w", start.Table, fault))
		}
	}
	return j.secrets.HideError(err)
}

func (j *job) commitStart(ctx context.Context, b *broker, start replica.StartGroup, policy startPolicy) (err error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	g := startGroup{broker: b, name: start.Group}
	if g.options, err = expand(start.Options, new(secret.Set)); err != nil {
		return err
	}
	if err = g.findPartitions(ctx); errors.Is(err, kerr.UnknownTopicOrPartition) || (err == nil && len(g.partitions) == 0) {
		j.awaited[start.Table] = true
	}
	if err != nil || len(g.partitions) == 0 {
		return err
	}
	return g.commit(ctx, policy, j.awaited[start.Table])
}

type startGroup struct {
	broker     *broker
	name       string
	options    map[string]string
	partitions kafkaadmin.Partitions
}

// commit starts a partition from its first record if it is new since the table's start was found, as one server does.
func (g *startGroup) commit(ctx context.Context, policy startPolicy, isNew bool) error {
	known, _, err := kafkaadmin.FetchOffsets(ctx, g.broker.admin, g.name, g.partitions, false)
	if err != nil {
		return err
	}
	start, err := g.list(ctx, kafkaadmin.Earliest)
	if err != nil {
		return err
	}
	if len(known) == 0 && !isNew {
		if err := g.applyMode(ctx, start); err != nil {
			return err
		}
	}
	ends, err := g.list(ctx, kafkaadmin.Latest)
	if err != nil {
		return err
	}
	fromFirst := strings.EqualFold(g.options["scan.startup.mode"], "earliest-offset")
	for p, offset := range known {
		if policy == leaveKnown {
			delete(start, p)
		} else if policy == renewKnown || (!fromFirst && offset > start[p] && offset <= ends[p]) {
			start[p] = offset
		}
	}
	return kafkaadmin.CommitOffsets(ctx, g.broker.admin, g.name, start, "")
}

// applyMode moves from the first offsets to those of 'scan.startup.mode'.
func (g *startGroup) applyMode(ctx context.Context, start kafkaadmin.Offsets) error {
	var times []int64
	switch mode := strings.ToLower(g.options["scan.startup.mode"]); mode {
	case "earliest-offset":
	case "latest-offset":
		times = []int64{kafkaadmin.Latest}
	case "timestamp": // a partition with no record that late starts at its end
		millis, err := strconv.ParseInt(g.options["scan.startup.timestamp-millis"], 10, 64)
		if err != nil {
			return err
		}
		times = []int64{kafkaadmin.Latest, millis}
	default:
		return fmt.Errorf("write the 'scan.startup.mode' '%s' in the script itself", mode)
	}
	for _, at := range times {
		found, err := g.list(ctx, at)
		if err != nil {
			return err
		}
		maps.Copy(start, found)
	}
	return nil
}

// findPartitions lists the partitions of the table's 'topic' or 'topic-pattern'.
func (g *startGroup) findPartitions(ctx context.Context) error {
	pattern, err := regexp.Compile("^(?:" + cmp.Or(g.options["topic-pattern"], ".*") + ")$")
	if err != nil {
		return err
	}
	names := strings.FieldsFunc(g.options["topic"], func(r rune) bool { return r == ';' || unicode.IsSpace(r) })
	partitions, faults, err := kafkaadmin.Describe(ctx, g.broker.admin, names...)
	for topic, fault := range faults {
		if pattern.MatchString(topic) {
			return fault
		}
	}
	maps.DeleteFunc(partitions, func(topic string, _ []int32) bool { return !pattern.MatchString(topic) })
	g.partitions = partitions
	return err
}

func (g *startGroup) list(ctx context.Context, millis int64) (kafkaadmin.Offsets, error) {
	readCommitted := strings.EqualFold(g.options["properties.isolation.level"], "read_committed")
	return kafkaadmin.ListOffsets(ctx, g.broker.admin, g.partitions, millis, readCommitted)
}
