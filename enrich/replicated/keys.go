package replicated

import (
	"context"

	"github.com/joinery/joinery/enrich/internal/post"
	"github.com/joinery/joinery/internal/replica"
)

// sharedKeys claims an idempotency key on this replica, and then in the whole fleet.
type sharedKeys struct {
	local post.Keys
	fleet replica.Keys
}

type sharedClaim struct {
	local post.Claim
	fleet replica.Claim
}

func (k sharedKeys) Claim(ctx context.Context, key string, digest [32]byte) (post.Claim, []byte, error) {
	local, reply, err := k.local.Claim(ctx, key, digest)
	if local == nil {
		return nil, reply, err
	}
	fleet, reply, err := k.fleet.Claim(ctx, key, digest)
	if fleet == nil {
		local.Release()
		return nil, reply, err
	}
	return sharedClaim{local, fleet}, nil, nil
}

func (c sharedClaim) Finish(reply []byte) {
	c.fleet.Finish(reply)
	c.local.Finish(reply)
}

func (c sharedClaim) Release() {
	c.fleet.Release()
	c.local.Release()
}
