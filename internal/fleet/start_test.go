package fleet

import (
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/joinery/joinery/internal/kafkaadmin"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/internal/testservices"
)

func TestAJobsFirstOffsetsAreFoundOnce(t *testing.T) {
	cluster := map[string]string{serversProperty: testservices.Kafka(t)}
	b, err := newBroker("test", cluster, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer b.admin.Close()
	topic, began := testservices.Topic(), time.Now()
	produce := func(count int) {
		t.Helper()
		err := b.create(t.Context(), kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: 1, ReplicationFactor: 1})
		for i := 0; i < count && err == nil; i++ {
			err = b.admin.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Timestamp: began.Add(time.Duration(i) * time.Second)}).FirstErr()
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	j, want := &job{Job: &replica.Job{}, broker: b, awaited: map[string]bool{}}, map[string]int64{}
	add := func(table string, offset int64, options map[string]string) {
		j.Starts, want[table] = append(j.Starts, replica.StartGroup{Table: table, Group: topic + table, Options: options, Cluster: cluster}), offset
	}
	from := func(after time.Duration) map[string]string {
		return map[string]string{"topic": topic, "scan.startup.mode": "timestamp", "scan.startup.timestamp-millis": strconv.FormatInt(began.Add(after).UnixMilli(), 10)}
	}

	add("before the topic", 0, map[string]string{"topic": topic, "scan.startup.mode": "latest-offset"})
	if err := j.commitStarts(t.Context(), leaveKnown); err == nil {
		t.Error("a missing topic is not reported")
	}
	produce(3)
	add("earliest", 0, map[string]string{"topic": topic, "scan.startup.mode": "earliest-offset"})
	add("latest", 3, map[string]string{"topic-pattern": topic + ".*", "scan.startup.mode": "latest-offset"})
	add("a time", 1, from(time.Second))
	add("a time to come", 3, from(time.Hour))
	for _, how := range []startPolicy{leaveKnown, leaveKnown, renewKnown, findAnew} {
		if err := j.commitStarts(t.Context(), how); err != nil {
			t.Fatal(err)
		}
		for _, start := range j.Starts {
			got, _, err := kafkaadmin.FetchOffsets(t.Context(), b.admin, start.Group, kafkaadmin.Partitions{topic: {0}}, false)
			if err != nil || len(got) != 1 || got[kafkaadmin.Partition{Topic: topic}] != want[start.Table] {
				t.Errorf("%s starts at %v (%v), and not at %d", start.Table, got, err, want[start.Table])
			}
		}
		produce(1)
	}
}
