package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// recordMemory holds the records of one partition's fetch, and is used again for the next. A kgo.Record is larger than
// many an event and full of pointers, so new ones for every fetch would keep the garbage collector busy.
// The keys and values are not in it, and outlast it.
type recordMemory struct {
	records []kgo.Record
	// parsed is what kgo reads one batch into.
	parsed []kmsg.Record
}

var _ interface {
	kgo.PoolRecords
	kgo.PoolKRecords
} = (*recordMemory)(nil)

// reset takes back every record. Memory that the last fetch left mostly unused is freed, so an idle partition holds none.
func (m *recordMemory) reset() {
	if len(m.records) <= cap(m.records)/4 {
		*m = recordMemory{}
	}
	clear(m.records)
	m.records = m.records[:0]
}

// GetRecords implements kgo.PoolRecords. When the memory grows, the records that are in use stay in the old array.
func (m *recordMemory) GetRecords(n int) []kgo.Record {
	start := len(m.records)
	m.records = slices.Grow(m.records, n)[:start+n]
	return m.records[start : start+n : start+n]
}

func (m *recordMemory) PutRecords([]kgo.Record)          {}
func (m *recordMemory) GetKRecords(int) []kmsg.Record    { return m.parsed }
func (m *recordMemory) PutKRecords(parsed []kmsg.Record) { m.parsed = parsed }
