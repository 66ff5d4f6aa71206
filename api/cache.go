package api

import (
	"sync"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/row"
)

// cache keeps what is costly to make. When it is full it starts again, which drops what is no longer asked for.
type cache[K comparable, V any] struct {
	mu      sync.RWMutex
	entries map[K]V
}

func (c *cache[K, V]) get(key K, build func() V) V {
	value, found := c.find(key)
	if !found {
		value = build()
		c.put(key, value)
	}
	return value
}

func (c *cache[K, V]) find(key K) (V, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	value, found := c.entries[key]
	return value, found
}

func (c *cache[K, V]) put(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil || len(c.entries) >= maxCacheEntries {
		c.entries = map[K]V{}
	}
	c.entries[key] = value
}

type writerKey struct {
	schema *row.Schema
	style  codec.Style
}

func (s *server) decoder(schema *row.Schema) *decode.Decoder {
	return s.decoders.get(schema, func() *decode.Decoder { return decode.NewDecoder(schema) })
}

func (s *server) writer(schema *row.Schema, style codec.Style) *codec.RowWriter {
	return s.writers.get(writerKey{schema, style}, func() *codec.RowWriter { return codec.NewRowWriter(schema.Columns, style) })
}
