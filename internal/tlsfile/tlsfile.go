// Package tlsfile loads a TLS client's certificates from PEM text, and checks a server's against them.
package tlsfile

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
)

const maxPEMBytes = 4 << 20

// A Source returns PEM text.
type Source func() ([]byte, error)

// File reads a file at each use, so that a renewed certificate needs no restart. Its errors start with label.
func File(label string, resolve func() (path string, err error)) Source {
	return func() ([]byte, error) {
		content, err := readFile(resolve)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", label, err)
		}
		return content, nil
	}
}

func readFile(resolve func() (string, error)) ([]byte, error) {
	path, err := resolve()
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxPEMBytes))
}

// Client holds the certificates of a client.
type Client struct {
	// Roots is nil to trust the system's authorities. Chain and Key are nil for a client without a certificate.
	Roots, Chain, Key Source
	// BadRoots and BadPair say, in the words of the caller's options, that a source holds the wrong text.
	BadRoots, BadPair string
}

// Load reads the certificates into config.
func (c Client) Load(config *tls.Config) (err error) {
	config.RootCAs, err = c.roots()
	if err != nil || c.Key == nil {
		return err
	}
	chain, chainErr := c.Chain()
	key, keyErr := c.Key()
	if err := cmp.Or(chainErr, keyErr); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return fmt.Errorf("%s: %w", c.BadPair, err)
	}
	config.Certificates = []tls.Certificate{pair}
	return nil
}

func (c Client) roots() (*x509.CertPool, error) {
	if c.Roots == nil {
		return nil, nil
	}
	text, err := c.Roots()
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, errors.New(c.BadRoots)
	}
	return pool, nil
}

// Verify checks a server's chain against Roots, and its name too unless host is empty. It is for
// tls.Config.VerifyConnection, since Go by itself checks either both or neither.
func (c Client) Verify(chain []*x509.Certificate, host string) error {
	if len(chain) == 0 {
		return errors.New("the server sent no certificate")
	}
	roots, err := c.roots()
	if err != nil {
		return err
	}
	intermediates := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	_, err = chain[0].Verify(x509.VerifyOptions{DNSName: host, Roots: roots, Intermediates: intermediates})
	return err
}
