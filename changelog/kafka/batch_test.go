package kafka

import (
	"bytes"
	"math/rand/v2"
	"strconv"
	"testing"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// randomRound has lengths and times on both sides of every size of varint, and several transactions.
func randomRound(count int) (r *round, batch []int) {
	random := rand.New(rand.NewPCG(1, 2))
	r = new(round)
	extend := func(bits int) int {
		r.data = append(r.data, bytes.Repeat([]byte{byte(random.Int())}, 1<<random.IntN(bits)-random.IntN(2))...)
		return len(r.data)
	}
	for i := range count {
		rec := record{position: position{uint64(i / 7), i % 7 * 9}, start: len(r.data), nullKey: i%5 == 0, tombstone: i%11 == 0}
		rec.middle = extend(8)
		rec.valueEnd = extend(15)
		rec.end = rec.valueEnd
		rec.hasTime, rec.millis = true, 1<<41
		if i > 0 {
			rec.millis += int64(1-2*(i%2))<<random.IntN(40) - random.Int64N(2)
		}
		r.records, batch = append(r.records, rec), append(batch, i)
	}
	return r, batch
}

func TestAnotherLibraryReadsABatchAsItWasMeant(t *testing.T) {
	r, batch := randomRound(500)
	var w batchWriter
	for _, compression := range []kafkago.Compression{0, kafkago.Snappy, 0} {
		set, err := w.encode(r, batch, "origin", compression, noStamp)
		if err != nil {
			t.Fatal(err)
		}
		answer := &kmsg.FetchResponseTopicPartition{RecordBatches: set[sizeEnd:]}
		read, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, answer, kgo.DefaultDecompressor(), nil)
		if read.Err != nil || len(read.Records) != len(batch) {
			t.Fatalf("%d records were read: %v", len(read.Records), read.Err)
		}
		same := func(got, want []byte, null bool) bool {
			return (got == nil) == null && (null || bytes.Equal(got, want))
		}
		for i, got := range read.Records {
			want := &r.records[i]
			if !same(got.Key, r.key(want), want.nullKey) || !same(got.Value, r.value(want), want.tombstone) || got.Timestamp.UnixMilli() != want.millis {
				t.Fatalf("record %d has another key, value or time", i)
			}
			for h, text := range []string{"origin", strconv.FormatUint(want.seq, 10), strconv.Itoa(want.index)} {
				if header := got.Headers[h]; string(header.Value) != text {
					t.Fatalf("record %d has %s = %s, not %s", i, header.Key, header.Value, text)
				}
			}
		}
	}
}

func TestEncodingABatchAllocatesNothing(t *testing.T) {
	r, batch := randomRound(100)
	var w batchWriter
	if allocations := testing.AllocsPerRun(5, func() { _, _ = w.encode(r, batch, "origin", 0, noStamp) }); allocations > 0 {
		t.Errorf("it allocates %.0f times", allocations)
	}
}
