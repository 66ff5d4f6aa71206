package redis

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"

	"github.com/joinery/joinery/row"
)

// The base is rebuilt when the deltas on top of it pass one of these, or a quarter of its size.
const (
	maxDeltas = 256
	// maxDeltaRows bounds the keys that a reader must remember.
	maxDeltaRows = 500_000
	// minDeltaBytes of deltas are allowed however small the base.
	minDeltaBytes = 64 << 10
	// keptDeltas outlast a rebuilt base, so that followers need not read it.
	keptDeltas = 4
)

// stamp names one read of the source: the Seq-th by the server whose random token is Epoch.
type stamp struct {
	Epoch string
	Seq   uint64
}

// revision names a table's content: equal revisions have equal rows. It says nothing of order.
type revision string

func newToken() string { return rand.Text()[:20] }

// pointer describes the published copy.
type pointer struct {
	Stamp stamp
	// Pings holds each server's last ping from before the read.
	Pings map[string]uint64
	// At is the time of the read by Redis's clock, in microseconds. It gives the copy's age on any server.
	At int64
	// ForcedAt is that of the last forced read, if there was one. It lets followers take a mass delete.
	ForcedAt int64 `json:",omitempty"`
	// Slack is how much later than the interval the next copy may come, given what scans and uploads cost.
	Slack time.Duration

	Shape    blobID // from shapeOf; not a blob
	Schema   blobID
	Position blobID // the source's; empty for none
	Revision revision
	Base     base
	// Deltas lead, oldest first, to Revision. They may start before the base.
	Deltas []delta

	text string // as Redis holds it
}

type base struct {
	Revision revision
	Manifest blobID
	Bytes    int64
}

// delta holds the rows and deletions that lead on from a revision. A key's first record in it is its newest.
type delta struct {
	From        revision
	Blob        blobID
	Rows, Bytes int
}

// parsePointer returns nil for what is not a pointer.
func parsePointer(text string) *pointer {
	p := &pointer{text: text}
	if json.Unmarshal([]byte(text), p) != nil || p.Revision == "" {
		return nil
	}
	if _, ok := p.since(p.Base.Revision); !ok {
		return nil
	}
	return p
}

// since returns the deltas that lead from a revision to the pointer's, if it has them.
func (p *pointer) since(from revision) ([]delta, bool) {
	for i, d := range p.Deltas {
		if d.From == from {
			return p.Deltas[i:], true
		}
	}
	return nil, from == p.Revision
}

func (p *pointer) needsCompaction() bool {
	deltas, _ := p.since(p.Base.Revision)
	var rows, size int
	for _, d := range deltas {
		rows, size = rows+d.Rows, size+d.Bytes
	}
	return len(deltas) > maxDeltas || rows > maxDeltaRows || int64(size) > max(minDeltaBytes, p.Base.Bytes/4)
}

// blobs lists all but the base's chunks.
func (p *pointer) blobs() []blobID {
	ids := []blobID{p.Schema, p.Base.Manifest}
	if p.Position != "" {
		ids = append(ids, p.Position)
	}
	for _, d := range p.Deltas {
		ids = append(ids, d.Blob)
	}
	return ids
}

// shapeOf is equal for schemas whose rows are encoded and matched alike. Servers with one definition may have inferred different ones.
func shapeOf(schema *row.Schema) blobID {
	text := fmt.Append(nil, schema.Key)
	for _, c := range schema.Columns {
		text = fmt.Appendf(text, "%q %s %t,", c.Name, c.Type, c.Type.NotNull)
		if c.Type.Collation != nil { // so that a follower reads the source, and meets the change itself
			text = append(text, c.Type.Collation.Name...)
		}
	}
	return idOf(text)
}
