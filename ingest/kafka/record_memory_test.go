package kafka

import (
	"encoding/binary"
	"hash/crc32"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// numberedAnswer holds batches of 100 records from an offset on, each of which has its offset as its value.
func numberedAnswer(first, batches int64) *kmsg.FetchResponseTopicPartition {
	const size, lengthEnd, checksumEnd = 100, 12, 21
	answer := new(kmsg.FetchResponseTopicPartition)
	for offset := first; offset < first+size*batches; offset += size {
		batch := kmsg.RecordBatch{FirstOffset: offset, Magic: 2, NumRecords: size, LastOffsetDelta: size - 1}
		for i := range int32(size) {
			record := kmsg.Record{OffsetDelta: i, Value: strconv.AppendInt(nil, offset+int64(i), 10)}
			record.Length = int32(len(record.AppendTo(nil)) - 1)
			batch.Records = record.AppendTo(batch.Records)
		}
		encoded := batch.AppendTo(nil)
		binary.BigEndian.PutUint32(encoded[lengthEnd-4:], uint32(len(encoded)-lengthEnd))
		binary.BigEndian.PutUint32(encoded[checksumEnd-4:], crc32.Checksum(encoded[checksumEnd:], crc32.MakeTable(crc32.Castagnoli)))
		answer.RecordBatches = append(answer.RecordBatches, encoded...)
	}
	return answer
}

func TestFetchesShareTheMemoryOfTheirRecordsAndAnIdlePartitionHoldsNone(t *testing.T) {
	r, p := &reading{session: &session{source: new(source)}}, new(partition)
	fetch := func(batches int64) {
		t.Helper()
		records, next, _, err := r.unpack(p, numberedAnswer(p.fetched, batches), &p.memory)
		if err != nil || int64(len(records)) != 100*batches {
			t.Fatalf("%d batches gave %d records: %v", batches, len(records), err)
		}
		for i, record := range records {
			if want := p.fetched + int64(i); record.Offset != want || string(record.Value) != strconv.FormatInt(want, 10) {
				t.Fatalf("the record at offset %d has offset %d and value %s", want, record.Offset, record.Value)
			}
		}
		p.fetched = next
		p.releaseFetch()
	}
	fetch(30)
	first := &p.memory.records[:1][0]
	fetch(20)
	if &p.memory.records[:1][0] != first {
		t.Error("the second fetch took new memory")
	}
	if first.Value != nil {
		t.Error("a released record still points into its fetch")
	}
	fetch(0)
	if held := cap(p.memory.records) + cap(p.memory.parsed); held > 0 {
		t.Errorf("an idle partition holds room for %d records", held)
	}
}
