package connector

import (
	"io"
	"sync"
)

// Pools holds what the tables of one engine have in common, such as their connections to one server,
// so that a limit on connections holds for all of them together. The zero value is empty.
type Pools struct {
	mu   sync.Mutex
	open map[any]*pooled
}

type pooled struct {
	value io.Closer
	users int
}

// poolKey keeps apart the values of different types that have equal keys.
type poolKey[K comparable, V any] struct{ key K }

// Share returns the value that the tables with this key share. The first of them makes it by calling open, which must
// not do I/O or call Share. The last to call release closes it. With nil pools, the value is the caller's alone.
func Share[K comparable, V io.Closer](pools *Pools, key K, open func() (V, error)) (value V, release func() error, err error) {
	if pools == nil {
		pools = new(Pools)
	}
	pools.mu.Lock()
	defer pools.mu.Unlock()
	id := poolKey[K, V]{key}
	if pools.open[id] == nil {
		if value, err = open(); err != nil {
			return value, nil, err
		}
		if pools.open == nil {
			pools.open = map[any]*pooled{}
		}
		pools.open[id] = &pooled{value: value}
	}
	pools.open[id].users++
	return pools.open[id].value.(V), sync.OnceValue(func() error { return pools.release(id) }), nil
}

func (p *Pools) release(id any) error {
	p.mu.Lock()
	used := p.open[id]
	used.users--
	if used.users > 0 {
		p.mu.Unlock()
		return nil
	}
	delete(p.open, id)
	p.mu.Unlock()
	return used.value.Close()
}
