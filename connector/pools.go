package connector

import (
	"errors"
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
	get   func() (io.Closer, error)
	users int
}

// poolKey keeps apart the values of different types that have equal keys.
type poolKey[K comparable, V any] struct{ key K }

// Share returns the value that the tables with this key share. The first of them makes it by calling open, which must
// do no I/O. The last to call release closes it. With nil pools, the value is the caller's alone.
func Share[K comparable, V io.Closer](pools *Pools, key K, open func() (V, error)) (value V, release func() error, err error) {
	if pools == nil {
		pools = new(Pools)
	}
	id := poolKey[K, V]{key}
	used := pools.acquire(id, func() (io.Closer, error) { return open() })
	release = sync.OnceValue(func() error { return pools.release(id) })
	shared, err := used.get()
	if err != nil {
		return value, nil, errors.Join(err, release())
	}
	return shared.(V), release, nil
}

func (p *Pools) acquire(id any, open func() (io.Closer, error)) *pooled {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open == nil {
		p.open = map[any]*pooled{}
	}
	if p.open[id] == nil {
		p.open[id] = &pooled{get: sync.OnceValues(open)}
	}
	p.open[id].users++
	return p.open[id]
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
	if value, err := used.get(); err == nil {
		return value.Close()
	}
	return nil
}
