package kafkatable

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"

	"github.com/joinery/joinery/connector"
)

const (
	sslPrefix   = "properties.ssl."
	maxPEMBytes = 4 << 20
)

var (
	jaasSetting = regexp.MustCompile(`(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))`)
	jaasEscape  = regexp.MustCompile(`\\(.)`)
)

// readSASL never quotes the JAAS configuration, nor an error that might.
func (c *Cluster) readSASL(options *connector.Options) {
	const key = "properties.sasl.jaas.config"
	options.Required("properties.sasl.mechanism")
	name := options.Choice("properties.sasl.mechanism", "PLAIN", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
	settings := map[string]string{}
	for _, match := range jaasSetting.FindAllStringSubmatch(options.Required(key), -1) {
		settings[match[1]] = jaasEscape.ReplaceAllString(match[2]+match[3]+match[4], "$1")
	}
	username, password := settings["username"], settings["password"]
	if username == "" || password == "" {
		options.Fail(key, `must give an account, as in '… required username="name" password="${NAME}";'`)
	}
	c.Username, c.Password = username, password
	if name == "PLAIN" {
		c.SASL = plain.Mechanism{Username: username, Password: password}
		return
	}
	algorithm := scram.SHA256
	if name == "SCRAM-SHA-512" {
		algorithm = scram.SHA512
	}
	mechanism, err := scram.Mechanism(algorithm, username, password)
	if err != nil {
		options.Fail(key, "has a username or password with a character that SCRAM forbids")
	}
	c.SASL = mechanism
}

// pemSource returns PEM text. A file is read for each new link, which picks up a renewed certificate.
type pemSource func() ([]byte, error)

// TLS is the options of an encrypted connection.
type TLS struct {
	roots, chain, key pemSource // nil where not given
	anyHost           bool
	minVersion        uint16
}

func readTLS(options *connector.Options) *TLS {
	for _, name := range []string{"truststore.password", "keystore.password", "key.password"} {
		if _, ok := options.Lookup(sslPrefix + name); ok {
			options.Unsupported(sslPrefix+name, "is not supported: Joinery reads unencrypted PEM, not JKS or PKCS12; convert the store with keytool or openssl")
		}
	}
	options.Choice(sslPrefix+"truststore.type", "PEM", "PEM")
	options.Choice(sslPrefix+"keystore.type", "PEM", "PEM")
	o := &TLS{
		roots:      readPEM(options, "truststore.certificates", "truststore.location"),
		chain:      readPEM(options, "keystore.certificate.chain", "keystore.location"),
		key:        readPEM(options, "keystore.key", "keystore.location"),
		anyHost:    options.Choice(sslPrefix+"endpoint.identification.algorithm", "https", "https", "") == "",
		minVersion: tls.VersionTLS12,
	}
	options.Ignore(sslPrefix + "protocol")
	if strings.TrimSpace(options.String(sslPrefix+"enabled.protocols", "")) == "TLSv1.3" {
		o.minVersion = tls.VersionTLS13
	}
	if (o.chain == nil) != (o.key == nil) {
		options.Fail(sslPrefix+"keystore.key", "and '%skeystore.certificate.chain' must be set together", sslPrefix)
	}
	return o
}

func readPEM(options *connector.Options, inline, location string) pemSource {
	text, isInline := options.Lookup(sslPrefix + inline)
	_, isFile := options.Lookup(sslPrefix + location)
	switch {
	case isInline && isFile:
		options.Fail(sslPrefix+inline, "and '%s' cannot both be set", sslPrefix+location)
	case isInline:
		return func() ([]byte, error) { return []byte(text), nil }
	case isFile:
		resolve := options.Path(sslPrefix + location)
		return func() ([]byte, error) {
			content, err := readFile(resolve)
			if err != nil {
				return nil, fmt.Errorf("option '%s': %w", sslPrefix+location, err)
			}
			return content, nil
		}
	}
	return nil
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

// Load reads the certificates.
func (o *TLS) Load() (*tls.Config, error) {
	config := &tls.Config{MinVersion: o.minVersion}
	if o.roots != nil {
		roots, err := o.roots()
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(roots) {
			return nil, errors.New("the truststore holds no PEM certificate; export a JKS or PKCS12 store with keytool -exportcert -rfc")
		}
	}
	if o.key != nil {
		chain, chainErr := o.chain()
		key, keyErr := o.key()
		if err := errors.Join(chainErr, keyErr); err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(chain, key)
		if err != nil {
			return nil, fmt.Errorf("the keystore must hold a PEM certificate and its unencrypted key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if o.anyHost {
		// Go can only skip both checks, so the chain is checked again without the name.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, config.RootCAs) }
	}
	return config, nil
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	intermediates := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates})
	return err
}
