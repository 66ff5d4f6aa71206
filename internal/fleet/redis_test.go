package fleet

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

func TestMain(m *testing.M) { testservices.Main(m) }

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newTestBroker returns a broker with one topic, which has the given columns.
func newTestBroker(t *testing.T, schema row.Schema) (*broker, *replica.Topic) {
	topic := &replica.Topic{Name: testservices.Topic(), Schema: schema}
	b, err := newBroker(testservices.Topic(), map[string]string{serversProperty: testservices.Kafka(t)}, map[string]*replica.Topic{"t": topic})
	noError(t, err)
	t.Cleanup(b.admin.Close)
	noError(t, b.createMissing(t.Context()))
	return b, topic
}

// An owner can die at any step. Another replica must then apply the request exactly if Kafka has not.
func TestKafkaDecidesARequestWhoseOwnerDied(t *testing.T) {
	b, topic := newTestBroker(t, row.Schema{})
	server := testservices.Redis(t)
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer client.Close()
	shared, ctx := &keys{redis: client, logger: slog.Default(), committed: b.committed}, t.Context()
	// write takes a request as far as its ticket, and then calls next. It never finishes the claim.
	write := func(p *producer, key string, next func() error) error {
		owned, _, err := shared.Claim(ctx, key, [32]byte{1})
		noError(t, err)
		owned.(*claim).stopRenewing()
		return p.commit(ctx, []*kgo.Record{{Topic: topic.Name, Value: []byte(key)}}, func(ctx context.Context) error {
			ticket, err := p.ticket(ctx)
			noError(t, err)
			noError(t, shared.addTicket(ctx, ticket, []*replica.Batch{{Claim: owned, Reply: []byte("reply to " + key)}}))
			return next()
		})
	}
	expect := func(key, want string) {
		t.Helper()
		owned, reply, err := shared.Claim(ctx, key, [32]byte{1})
		noError(t, err)
		if string(reply) != want || (owned == nil) == (want == "") {
			t.Fatalf("%s: got the claim %v and the reply %q, want the reply %q", key, owned, reply, want)
		}
		if owned != nil {
			owned.Release()
		}
	}
	open := func() *producer {
		p, err := b.openProducer(ctx, topic.Name)
		noError(t, err)
		t.Cleanup(p.close)
		return p
	}

	first := open()
	noError(t, write(first, "committed", func() error { return nil }))
	expect("committed", "reply to committed")
	if write(first, "aborted", func() error { return errors.New("no") }) == nil {
		t.Fatal("a transaction that failed was committed")
	}
	expect("aborted", "")

	// While the transaction is open, a repeat waits. Once that is fenced, it can never commit.
	err := write(open(), "stalled", func() error {
		expect("committed", "reply to committed")
		brief, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
		defer cancel()
		if owned, reply, err := shared.Claim(brief, "stalled", [32]byte{1}); err == nil {
			t.Errorf("a repeat did not wait: %v, %q", owned, reply)
		}
		noError(t, write(open(), "later", func() error { return nil }))
		expect("stalled", "")
		return nil
	})
	if err == nil {
		t.Error("a fenced transaction was committed")
	}
	records := testservices.ReadTopic(t, testservices.Kafka(t), topic.Name, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if len(records) != 2 {
		t.Errorf("two requests were committed, but the topic has %d", len(records))
	}

	// A claim that lapsed before its ticket is lost to its owner.
	slow, _, err := shared.Claim(ctx, "lapsed", [32]byte{1})
	noError(t, err)
	server.Do(t, "DEL", "lapsed")
	taker, _, err := shared.Claim(ctx, "lapsed", [32]byte{1})
	noError(t, err)
	if shared.addTicket(ctx, "any 1", []*replica.Batch{{Claim: slow}}) == nil {
		t.Error("two replicas hold one key")
	}
	slow.Release()
	taker.Finish([]byte("taken"))
	expect("lapsed", "taken")
}
