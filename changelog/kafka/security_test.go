package kafka

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/testservices"
)

func account(protocol, mechanism, password string) settings {
	return settings{
		"properties.security.protocol": protocol,
		"properties.sasl.mechanism":    mechanism,
		"properties.sasl.jaas.config":  `org.apache.kafka.common.security.plain.PlainLoginModule required username="ann" password="` + password + `";`,
	}
}

func TestSASL(t *testing.T) {
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		broker := testservices.FakeKafka(t, kfake.EnableSASL(), kfake.Superuser(mechanism, "ann", `a "b"; c=\`))
		open(t, broker.Addr, keyed, upserts, account("SASL_PLAINTEXT", mechanism, `a \"b\"; c=\\`)).write(inserts(3, ""))
		err := open(t, broker.Addr, keyed, upserts, account("SASL_PLAINTEXT", mechanism, "hunter2")).fail(nil, 0, "security options")
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the password is in %q", err)
		}
	}
}

func TestTLSAndSASLOnApacheKafka(t *testing.T) {
	broker := testservices.SecureKafka(t, "ann", "opensesame")
	trusting := settings{"properties.ssl.truststore.location": broker.CAFile}
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		f := open(t, broker.Secure, keyed, upserts, trusting, account("SASL_SSL", mechanism, "opensesame"))
		f.writeOnceLed(inserts(3, ""))
		if records := testservices.ReadTopic(t, broker.Plain, f.topic); len(records) != 3 {
			t.Errorf("%s: the topic has %d records", mechanism, len(records))
		}
		_ = open(t, broker.Secure, keyed, upserts, trusting, account("SASL_SSL", mechanism, "hunter2")).fail(nil, 0, "security options")
	}
	_ = open(t, broker.Secure, keyed, upserts, account("SASL_SSL", "PLAIN", "opensesame")).fail(nil, 0, "unknown authority")
}

// selfSigned returns a certificate for the given addresses and its key, as PEM.
func selfSigned(t *testing.T, addresses ...net.IP) (certificate, key string) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: addresses}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}))
}

func tlsBroker(t *testing.T, certificate, key string, clients tls.ClientAuthType) string {
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	must(t, err)
	return testservices.FakeKafka(t, kfake.TLS(&tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: clients})).Addr
}

var ssl = settings{"properties.security.protocol": "SSL"}

func TestMutualTLSFromFiles(t *testing.T) {
	certificate, key := selfSigned(t, net.IPv4(127, 0, 0, 1))
	addr := tlsBroker(t, certificate, key, tls.RequireAnyClientCert)
	store := filepath.Join(t.TempDir(), "store.pem")
	trusting := settings{"properties.ssl.truststore.location": store}
	f := open(t, addr, keyed, upserts, ssl, trusting, settings{"properties.ssl.keystore.location": store})

	_ = f.fail(nil, 0, "truststore.location", "no such file")
	must(t, os.WriteFile(store, []byte("\xfe\xed\xfe\xed"), 0o600))
	_ = f.fail(nil, 0, "no PEM certificate")
	must(t, os.WriteFile(store, []byte(key+certificate), 0o600))
	f.write(inserts(3, ""))
	_ = open(t, addr, keyed, upserts, ssl, trusting).fail(nil, 0, "cannot reach Kafka")
}

func TestSkippingTheHostCheckStillChecksTheChain(t *testing.T) {
	certificate, key := selfSigned(t)
	stranger, _ := selfSigned(t)
	addr := tlsBroker(t, certificate, key, tls.NoClientCert)
	trust := func(roots string) settings { return settings{"properties.ssl.truststore.certificates": roots} }
	anyHost := settings{"properties.ssl.endpoint.identification.algorithm": ""}

	_ = open(t, addr, keyed, upserts, ssl, trust(certificate)).fail(nil, 0, "cannot validate certificate for 127.0.0.1")
	_ = open(t, addr, keyed, upserts, ssl, trust(stranger), anyHost).fail(nil, 0, "unknown authority")
	open(t, addr, keyed, upserts, ssl, trust(certificate), anyHost).write(inserts(3, ""))
}

// writeOnceLed tries again as the engine would, because a broker that has only just started
// can take longer than retryWindow to lead a new topic.
func (f *fixture) writeOnceLed(changes []changelog.Change) {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; {
		n, err := f.sink.Write(f.t.Context(), &f.schema, changes)
		changes = changes[n:]
		if !isTransient(err) || time.Now().After(deadline) {
			must(f.t, err)
			return
		}
	}
}
