package read

import "github.com/joinery/joinery/row"

// A Collector gathers rows into batches that outlive the reading's own.
type Collector struct {
	Batch row.Batch
	arena row.Arena
}

func (c *Collector) Add(values []row.Value, weight int64) {
	kept := c.Batch.Add(weight)
	for i := range kept {
		kept[i] = c.arena.Clone(values[i])
	}
}

func TextBytes(values []row.Value) (size int) {
	for _, v := range values {
		size += len(v.Bytes())
	}
	return size
}
