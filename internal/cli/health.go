package cli

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"time"
)

const healthTimeout = 3 * time.Second

// Health returns an error unless the server that listens on address is ready. secure says to start with HTTPS.
func Health(ctx context.Context, address string, secure bool) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, localURL(address, secure)+"/readyz", nil)
	if err != nil {
		return fmt.Errorf("--listen must be HOST:PORT: %w", err)
	}
	client := http.Client{Timeout: healthTimeout, Transport: &http.Transport{ // no proxy
		DisableKeepAlives: true,
		// A certificate seldom names the address that its server listens on, and the probe carries no secret.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}}
	reply, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("the server does not answer: %w", err)
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusBadRequest && !secure { // how an HTTPS server answers plain HTTP
		return Health(ctx, address, true)
	}
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("the server is not ready: %s gave %s", request.URL, reply.Status)
	}
	return nil
}
