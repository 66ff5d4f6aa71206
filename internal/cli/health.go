package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/joinery/joinery/api/client"
)

const healthTimeout = 3 * time.Second

// Health returns an error unless the server that listens on address is ready. secure says to start with HTTPS.
func Health(ctx context.Context, address string, secure bool) error {
	target := localURL(address, secure)
	server, err := Remote{URL: target}.connect(&http.Transport{ // no proxy
		DisableKeepAlives: true,
		// A certificate seldom names the address that its server listens on, and the probe carries no secret.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	})
	if err != nil {
		return fmt.Errorf("--listen must be HOST:PORT, not %q", address)
	}
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	reply, err := server.GetReadiness(ctx)
	problem, answered := errors.AsType[*client.Problem](err)
	switch {
	case err == nil:
		return reply.Body.Close()
	case !answered:
		return fmt.Errorf("the server does not answer: %w", err)
	case problem.Status == http.StatusBadRequest && !secure: // how an HTTPS server answers plain HTTP
		return Health(ctx, address, true)
	}
	return fmt.Errorf("the server is not ready: %s/readyz gave %d %s", target, problem.Status, problem.Title)
}
