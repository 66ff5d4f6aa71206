package expr

import (
	"strings"

	"github.com/joinery/joinery/row"
)

const (
	// maxPrepared bounds the patterns from rows that a Context remembers. When it is reached, all are forgotten.
	maxPrepared = 256
	// maxPatternBytes bounds a regular expression, format, path or zone name. A longer one is an error.
	maxPatternBytes = 16 << 10
)

type preparedKey struct {
	user *call
	arg  int
	text string
}

// prepared gives the compiled form of a text argument, or nil after failing the row.
type prepared[T any] func(c *Context, text row.Value) *T

// prepare compiles argument i: now if it is constant, or else as rows bring new values.
func prepare[T any](k *call, i int, compile func(text string) (*T, error)) (prepared[T], error) {
	bounded := func(text string) (*T, error) {
		if len(text) > maxPatternBytes {
			return nil, badSQL("argument %d of %s is over the limit of %d bytes", i+1, k.name, maxPatternBytes)
		}
		return compile(text)
	}
	if v, known := k.args[i].AsConstant(); known && !v.IsNull() {
		compiled, err := bounded(v.Text())
		return func(*Context, row.Value) *T { return compiled }, err
	}
	return func(c *Context, v row.Value) *T {
		if compiled, known := c.prepared[preparedKey{k, i, v.Text()}]; known {
			return compiled.(*T)
		}
		text := strings.Clone(v.Text())
		compiled, err := bounded(text)
		if err != nil {
			c.fail("%v", err)
			return nil
		}
		if c.prepared == nil || len(c.prepared) >= maxPrepared {
			c.prepared = map[preparedKey]any{}
		}
		c.prepared[preparedKey{k, i, text}] = compiled
		return compiled
	}, nil
}

// varies reports whether an argument comes from the row, so that preparing it can fail there.
func (k *call) varies(i int) bool { return k.args[i].form != formConstant }
