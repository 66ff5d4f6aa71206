package redisurl

import (
	"fmt"
	"slices"
	"strings"
)

// remedies go by text, as the client library has no types for most of these errors. The first that fits is given.
var remedies = []struct {
	signs  []string
	remedy string
}{
	{[]string{"NOAUTH", "unauthenticated"}, "it wants a password: add :PASSWORD@ to the URL, or sentinel_password for a Sentinel's own"},
	{[]string{"WRONGPASS"}, "check the URL's user and password, and percent-encode their special characters"},
	{[]string{"unknown command 'sentinel'"}, "that host is not a Sentinel: start the URL with redis://, or list the Sentinels"},
	{[]string{"cluster support disabled"}, "that host is not in a Cluster: start the URL with redis://"},
	{[]string{"MOVED "}, "that host is in a Cluster: start the URL with redis+cluster://"},
	{[]string{"unknown command"}, "if that host is a Sentinel, use redis+sentinel://HOST/MASTER"},
	{[]string{"unknown authority"}, "give the URL a ca_file with the authority that signed its certificate"},
	{[]string{"certificate required"}, "it wants a client certificate: give the URL cert_file and key_file"},
	{
		[]string{"EOF", "connection reset", "deadline exceeded", "i/o timeout", "TLS handshake"},
		"if it has never worked, check that the URL starts with rediss for a TLS port, and redis for a plain one",
	},
}

// Explain adds the likely remedy to an error that a mistake in the URL can cause.
func Explain(err error) error {
	shows := func(sign string) bool { return strings.Contains(err.Error(), sign) }
	for _, known := range remedies {
		if slices.ContainsFunc(known.signs, shows) {
			return fmt.Errorf("%w; %s", err, known.remedy)
		}
	}
	return err
}
