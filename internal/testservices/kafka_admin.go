package testservices

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// CreateTopic returns once the broker lists the new topic. config holds names and values in turn.
func CreateTopic(t testing.TB, addr, topic string, partitions int32, config ...string) {
	t.Helper()
	settings := map[string]*string{}
	for i := 0; i < len(config); i += 2 {
		settings[config[i]] = &config[i+1]
	}
	admin := kafkaAdmin(t, addr)
	defer admin.Close()
	_, err := admin.CreateTopic(t.Context(), partitions, 1, settings, topic)
	must(t, err)
	awaitTopic(t, addr, topic, true)
}

// DeleteTopic returns once the broker no longer lists the topic.
func DeleteTopic(t testing.TB, addr, topic string) {
	t.Helper()
	admin := kafkaAdmin(t, addr)
	defer admin.Close()
	_, err := admin.DeleteTopic(t.Context(), topic)
	must(t, err)
	awaitTopic(t, addr, topic, false)
}

// HasTopic reports whether the broker lists a topic.
func HasTopic(t testing.TB, addr, topic string) bool {
	t.Helper()
	admin := kafkaAdmin(t, addr)
	defer admin.Close()
	topics, err := admin.ListTopics(t.Context(), topic)
	must(t, err)
	return topics.Has(topic)
}

func awaitTopic(t testing.TB, addr, topic string, exists bool) {
	t.Helper()
	for deadline := time.Now().Add(readTimeout); HasTopic(t, addr, topic) != exists; time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			t.Fatalf("the broker has not taken in the change to the topic %s", topic)
		}
	}
}

func kafkaAdmin(t testing.TB, addr string) *kadm.Client {
	t.Helper()
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(addr))
	must(t, err)
	return admin
}
