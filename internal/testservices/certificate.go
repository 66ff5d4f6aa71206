package testservices

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// A keyPair is a certificate for 127.0.0.1 and its key, as cert.pem and key.pem in a folder of their own.
type keyPair struct {
	certificate              x509.Certificate
	key                      *ecdsa.PrivateKey
	certificateFile, keyFile string
}

// newKeyPair makes a certificate that issuer signs. With no issuer it signs itself, and serves as server, client and authority.
func newKeyPair(t testing.TB, issuer *keyPair) *keyPair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // Kafka reads no Ed25519 key
	must(t, err)
	template := x509.Certificate{
		Subject: pkix.Name{CommonName: uniqueName("test-")}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: issuer == nil, BasicConstraintsValid: true,
	}
	folder := t.TempDir()
	pair := &keyPair{template, key, filepath.Join(folder, "cert.pem"), filepath.Join(folder, "key.pem")}
	issuer = cmp.Or(issuer, pair)
	certificate, err := x509.CreateCertificate(rand.Reader, &template, &issuer.certificate, &key.PublicKey, issuer.key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	must(t, os.WriteFile(pair.certificateFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	must(t, os.WriteFile(pair.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	return pair
}
