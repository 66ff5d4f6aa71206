package redisurl

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/redis/go-redis/v9"
)

// masterName is a hook for a master that the Sentinels do not know. The client reports that with redis.Nil,
// which would pass for an absent key.
type masterName string

func (name masterName) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := next(ctx, network, addr)
		if errors.Is(err, redis.Nil) {
			return nil, fmt.Errorf("the Sentinels watch no master named %q; correct the name in the URL", string(name))
		}
		return conn, err
	}
}

func (masterName) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (masterName) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}
