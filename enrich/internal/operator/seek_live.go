package operator

import "github.com/joinery/joinery/internal/store"

// A snapshot seals a map, so that its next changes take more memory, and it must sort what it reads. A short seek
// therefore reads the live maps, between two commits. These bounds keep it from holding up the next commit for long.
const (
	maxLiveReads = 4096
	maxLiveBytes = 4 << 20
	maxLiveRows  = 16 << 10
)

// A liveReads counts what a seek has read from the live maps.
type liveReads struct{ reads, bytes int }

// needsSnapshot is the panic that ends a seek which is too long for the live maps.
type needsSnapshot struct{}

// ListLive runs a seek on the live maps, which nothing may write meanwhile. It reports false if it gave up, perhaps after
// emitting some rows, because the seek was too long.
func (rd *ReadContext) ListLive(seek Listing, emit Emit) (whole bool) {
	rd.state, rd.live = nil, &liveReads{}
	defer func() {
		if cause := recover(); cause != nil && cause != (needsSnapshot{}) {
			panic(cause)
		}
	}()
	seek(rd, emit)
	return true
}

// requireSnapshot must be called before a seek turns to a scan.
func (env *Env) requireSnapshot() {
	if env.live != nil {
		panic(needsSnapshot{})
	}
}

func (env *Env) getLive(m *store.Map, key []byte) []byte {
	if env.live.reads >= maxLiveReads || env.live.bytes > maxLiveBytes || env.Visited > maxLiveRows {
		env.requireSnapshot()
	}
	value := m.Peek(key)
	env.live.reads++
	env.live.bytes += len(value)
	return value
}
