package testservices

import (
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

// EachSecureMySQL is EachMySQL on servers of the test's own, which have a certificate for 127.0.0.1.
// ca is the PEM file of its issuer, and wrongCA that of another.
func EachSecureMySQL(t *testing.T, test func(t *testing.T, db *Database, ca, wrongCA string)) {
	t.Helper()
	authority := x509.Certificate{Subject: pkix.Name{CommonName: "test CA"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	ca, wrong := signKeyPair(t, authority, nil), signKeyPair(t, authority, nil)
	leaf := signKeyPair(t, x509.Certificate{Subject: pkix.Name{CommonName: "test server"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}, ca)
	for flavor := range databaseFlavors {
		t.Run(flavor, func(t *testing.T) {
			t.Parallel()
			server := &shared{start: func() (string, error) {
				return startDatabase(flavor, "--ssl-cert="+leaf.certificateFile, "--ssl-key="+leaf.keyFile)
			}}
			test(t, testDatabase(t, flavor, server), ca.certificateFile, wrong.certificateFile)
		})
	}
}

type keyPair struct {
	certificate              x509.Certificate
	key                      *ecdsa.PrivateKey
	certificateFile, keyFile string
}

// signKeyPair makes a certificate that issuer signs or, if that is nil, that signs itself.
func signKeyPair(t testing.TB, template x509.Certificate, issuer *keyPair) *keyPair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	folder := t.TempDir()
	pair := &keyPair{template, key, filepath.Join(folder, "certificate.pem"), filepath.Join(folder, "key.pem")}
	if issuer == nil {
		issuer = pair
	}
	certificate, err := x509.CreateCertificate(rand.Reader, &template, &issuer.certificate, &key.PublicKey, issuer.key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	must(t, os.WriteFile(pair.certificateFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	must(t, os.WriteFile(pair.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	return pair
}
