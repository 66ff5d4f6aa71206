package admission

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// A Client is whoever a read is for. It holds the memory of a result from the scan until Release.
type Client struct {
	// Patient makes it wait for as long as that takes. The caller must bound the number of such clients.
	Patient bool
	// Account, if it is set, is charged for its scans and its result.
	Account *Account

	scan             *Scan // the one in progress, if any
	result, reserved int64
	isLarge          bool
	charged          atomic.Int64 // what the account counts for the result

	mu       sync.Mutex
	holdings []holding
}

type holding struct {
	of     *resource
	amount int64
}

type clientKey struct{}

// WithClient returns a context whose reads are for c. They must run one at a time.
func WithClient(ctx context.Context, c *Client) context.Context {
	return context.WithValue(ctx, clientKey{}, c)
}

// Pause is Scan.Pause for the client's scan, if one is in progress. Call it before a write that may block.
func (c *Client) Pause() { c.scan.Pause() }

// Keep is Scan.Keep for the client's scan, if one is in progress.
func (c *Client) Keep(ctx context.Context, bytes int64) error { return c.scan.Keep(ctx, bytes) }

// note records that the client has taken, or given back, some of a resource.
func (c *Client) note(of *resource, amount int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.IndexFunc(c.holdings, func(h holding) bool { return h.of == of })
	if at < 0 {
		at = len(c.holdings)
		c.holdings = append(c.holdings, holding{of: of})
	}
	c.holdings[at].amount += amount
	if c.holdings[at].amount == 0 {
		c.holdings = slices.Delete(c.holdings, at, at+1)
	}
}

// BlocksOthers reports whether a read waits for something that the client holds. Any goroutine may call it.
func (c *Client) BlocksOthers() bool {
	if c.charged.Load() > 0 && c.Account.isShort() {
		return true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.holdings, func(h holding) bool { return h.of.waiting.Load() > 0 })
}

// Release frees the client's result. Its scans must have ended.
func (c *Client) Release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.holdings {
		h.of.give(h.amount)
	}
	if charged := c.charged.Swap(0); charged > 0 {
		c.Account.Results.Add(-charged)
	}
	c.holdings, c.result, c.reserved, c.isLarge = nil, 0, 0, false
}

// chargeResult reports whether the account has room for the result. That cannot wait for room, since two could wait for each other.
func (c *Client) chargeResult() bool {
	due := (c.result - c.charged.Load()) / smallBytes * smallBytes
	if c.Account == nil || due <= 0 {
		return true
	}
	fits := c.Account.Results.TryAdd(due, c.charged.Load()+c.scan.charged)
	if fits {
		c.charged.Add(due)
	}
	return fits
}
