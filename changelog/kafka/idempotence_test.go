package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

// relayed is a sink to one partition of Apache Kafka, through a relay.
type relayed struct {
	*fixture
	relay *testservices.KafkaRelay
}

func openRelayed(t *testing.T, config ...string) relayed {
	t.Helper()
	broker := testservices.Kafka(t)
	relay := testservices.NewKafkaRelay(t, broker)
	f := open(t, relay.Addr, keyed, upserts)
	f.addr = broker
	testservices.CreateTopic(t, broker, f.topic, 1, config...)
	return relayed{f, relay}
}

// abandon starts a write, and gives it up once the relay holds its first request.
func (r relayed) abandon(changes []changelog.Change) *testservices.HeldRequest {
	r.t.Helper()
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	holding, held := r.relay.HoldNext(), make(chan *testservices.HeldRequest, 1)
	go func() {
		select {
		case request := <-holding:
			held <- request
			cancel()
		case <-ctx.Done():
		}
	}()
	if n, err := r.sink.Write(ctx, &r.schema, changes); n != 0 || !errors.Is(err, context.Canceled) {
		r.t.Fatalf("got %d, %v", n, err)
	}
	return <-held
}

// expectIndexes compares the topic, in its own order, with the indexes of the changes.
func (f *fixture) expectIndexes(want string) {
	f.t.Helper()
	var got []string
	for _, r := range f.records() {
		got = append(got, r.Headers["joinery-index"])
	}
	if strings.Join(got, " ") != want {
		f.t.Errorf("the topic has %v, want %s", got, want)
	}
}

// versions makes n changes of one key.
func versions(n int) []changelog.Change {
	var lines []string
	for i := range n {
		lines = append(lines, fmt.Sprint("+I a ", i))
	}
	return transaction(lines...)
}

func TestARequestThatTimedOutCannotLandAfterLaterOnes(t *testing.T) {
	t.Parallel()
	f, changes := openRelayed(t), versions(9)
	f.writeOnceLed(changes[:1])
	pool := f.sink.(*sink).pool
	pool.stopWatching() // it reads the timeout
	pool.watching.Wait()
	pool.current.client.Timeout = time.Second
	holding := f.relay.HoldNext()
	_ = f.fail(changes[1:2], 0, "writing to partition 0")
	held := <-holding

	f.write(changes[1:3])
	_ = held.Deliver(t) // while the broker remembers the batch, it answers as it did to the retry
	for i := 3; i < len(changes); i++ {
		f.write(changes[i : i+1])
	}
	if err := held.Deliver(t); !errors.Is(err, kerr.OutOfOrderSequenceNumber) {
		t.Errorf("the late request got %v", err)
	}
	f.expectIndexes("0 1 2 3 4 5 6 7 8")
}

func TestARetryRepeatsNothingThatLandedUnanswered(t *testing.T) {
	t.Parallel()
	f, changes := openRelayed(t), versions(5)
	f.writeOnceLed(changes[:1])
	must(t, f.abandon(changes[1:3]).Deliver(t))
	f.write(changes[1:]) // more has come since, which must not join the batch in doubt
	f.expectIndexes("0 1 2 3 4")
}

func TestTheNextSinkShutsOutTheRequestsOfTheLast(t *testing.T) {
	t.Parallel()
	for name, before := range map[string]int{"its first request": 0, "a later one": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, changes := openRelayed(t), versions(3)
			f.writeOnceLed(changes[:before])
			held := f.abandon(changes[before : before+1])
			f.reopen()
			f.writeOnceLed(changes[before:])
			if err := held.Deliver(t); !errors.Is(err, kerr.InvalidProducerEpoch) {
				t.Errorf("the late request got %v", err)
			}
			f.expectIndexes("0 1 2")
		})
	}
}

func TestABatchInDoubtThatIsHalvedAndSkippedIsShutOut(t *testing.T) {
	t.Parallel()
	f, changes := openRelayed(t, "max.message.bytes", "4000"), versions(5)
	changes[2].Row[1] = row.String(strings.Repeat("x", 5000))
	f.writeOnceLed(changes[:1])
	held := f.abandon(changes[1:4])
	_ = f.fail(changes[1:], 1, "index 2")
	f.write(changes[3:])
	if held.Deliver(t) == nil {
		t.Error("the late request was taken")
	}
	f.expectIndexes("0 1 3 4")
}

func TestTheRecordAfterASkippedOneIsNotTakenForIt(t *testing.T) {
	t.Parallel()
	f, changes := openRelayed(t), versions(3)
	f.writeOnceLed(changes[:1])
	must(t, f.abandon(changes[1:2]).Deliver(t))
	f.write(changes[2:])
	f.expectIndexes("0 1 2")
}

func TestARestoredBackupLosesNothingToAnEpochThatWasUsedSince(t *testing.T) {
	t.Parallel()
	for name, restarts := range map[string]int{"the same epoch": 1, "a later one": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, changes := openRelayed(t), versions(3)
			f.writeOnceLed(changes[:1])
			backup := f.state
			for i := range restarts {
				f.reopen()
				f.write(changes[1+i : 2+i])
			}
			held := len(f.records())
			f.state = backup
			f.reopen()
			f.write(changes[:1])
			if now := len(f.records()); now != held+1 {
				t.Errorf("a write took the topic from %d records to %d", held, now)
			}
		})
	}
}

// stamps records what each batch that reaches a broker is numbered with.
func stamps(t *testing.T, broker *testservices.FakeBroker) *[]stamp {
	seen := new([]stamp)
	broker.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		var batch kmsg.RecordBatch
		if err := batch.ReadFrom(request.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records); err != nil {
			t.Error(err)
		}
		*seen = append(*seen, stamp{identity{batch.ProducerID, batch.ProducerEpoch}, batch.FirstSequence})
		return nil, nil, false
	})
	return seen
}

func TestAProducerThatTheBrokerHasLostTrackOfStartsAgain(t *testing.T) {
	for fault, keepsID := range map[*kerr.Error]bool{
		kerr.OutOfOrderSequenceNumber: true, kerr.UnknownProducerID: true,
		kerr.InvalidProducerEpoch: false, kerr.DuplicateSequenceNumber: false,
	} {
		t.Run(fault.Message, func(t *testing.T) {
			broker := testservices.FakeKafka(t)
			f, changes, seen := open(t, broker.Addr, keyed, upserts), versions(3), stamps(t, broker)
			f.write(changes[:1])
			broker.Fault(kfake.Fault{Keys: produceOnly, Err: fault, Count: 1})
			f.write(changes[1:])
			f.expectIndexes("0 1 2")
			first, last := (*seen)[0], (*seen)[len(*seen)-1]
			if last.sequence != 0 || last.identity == first.identity || (last.ID == first.ID) != keepsID {
				t.Errorf("the batches had %v", *seen)
			}
		})
	}
}

func TestADuplicateOfABatchInDoubtCountsAsDelivered(t *testing.T) {
	broker := testservices.FakeKafka(t)
	f, changes := open(t, broker.Addr, keyed, upserts), versions(2)
	broker.Fault(kfake.Fault{Keys: produceOnly, Err: kerr.RequestTimedOut, Count: 1}) // which stores the batch
	duplicate := broker.Fault(kfake.Fault{Keys: produceOnly, Err: kerr.DuplicateSequenceNumber, Count: 1})
	f.write(changes[:1])
	f.write(changes[1:])
	f.expectIndexes("0 1")
	if duplicate.Hits() != 1 {
		t.Errorf("the fault struck %d times", duplicate.Hits())
	}
}

func TestSequencesAndEpochsNeverWrap(t *testing.T) {
	broker := testservices.FakeKafka(t)
	f, changes, seen := open(t, broker.Addr, keyed, upserts), versions(5), stamps(t, broker)
	f.createTopic(1)
	f.write(changes[:1])
	s := f.sink.(*sink)
	s.producer.lanes[0].next = math.MaxInt32 - 1
	f.write(changes[1:3])
	s.producer.lanes[0].next, s.state.Producer.Epoch = math.MaxInt32-1, math.MaxInt16-1
	f.write(changes[3:])
	f.expectIndexes("0 1 2 3 4")
	first, second := (*seen)[0].ID, s.state.Producer.ID
	if want := []stamp{{identity{first, 0}, 0}, {identity{first, 1}, 0}, {identity{second, 0}, 0}}; !slices.Equal(*seen, want) || first == second {
		t.Errorf("the batches had %v", *seen)
	}
}

func TestNothingIsSentUnderAnIDThatCannotBeSaved(t *testing.T) {
	f := open(t, testservices.FakeKafka(t).Addr, keyed, upserts)
	f.write(nil)
	f.sink.(*sink).save = func([]byte) error { return errors.New("stopped") }
	_ = f.fail(versions(1), 0, "stopped")
	f.expectIndexes("")
}

func TestARefusedProducerIDNamesTheGrantAndTheOption(t *testing.T) {
	broker := testservices.FakeKafka(t)
	broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.ClusterAuthorizationFailed, Count: -1})
	err := open(t, broker.Addr, keyed, upserts).fail(versions(1), 0, "IdempotentWrite", "'properties.enable.idempotence' = 'false'")
	if errors.Is(err, connector.ErrRejected) {
		t.Errorf("%v could be skipped, though the record is not at fault", err)
	}
	f := open(t, broker.Addr, keyed, upserts, settings{"properties.enable.idempotence": "false"})
	f.write(versions(2))
	f.expectIndexes("0 1")
}
