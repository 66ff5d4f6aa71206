package kafkatable

import (
	"crypto/tls"
	"regexp"
	"strings"

	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/tlsfile"
)

const sslPrefix = "properties.ssl."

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

// TLS is the options of an encrypted connection.
type TLS struct {
	pem        tlsfile.Client
	anyHost    bool
	minVersion uint16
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
		pem: tlsfile.Client{
			Roots:    readPEM(options, "truststore.certificates", "truststore.location"),
			Chain:    readPEM(options, "keystore.certificate.chain", "keystore.location"),
			Key:      readPEM(options, "keystore.key", "keystore.location"),
			BadRoots: "the truststore holds no PEM certificate; export a JKS or PKCS12 store with keytool -exportcert -rfc",
			BadPair:  "the keystore must hold a PEM certificate and its unencrypted key",
		},
		anyHost:    options.Choice(sslPrefix+"endpoint.identification.algorithm", "https", "https", "") == "",
		minVersion: tls.VersionTLS12,
	}
	options.Ignore(sslPrefix + "protocol")
	if strings.TrimSpace(options.String(sslPrefix+"enabled.protocols", "")) == "TLSv1.3" {
		o.minVersion = tls.VersionTLS13
	}
	if (o.pem.Chain == nil) != (o.pem.Key == nil) {
		options.Fail(sslPrefix+"keystore.key", "and '%skeystore.certificate.chain' must be set together", sslPrefix)
	}
	return o
}

func readPEM(options *connector.Options, inline, location string) tlsfile.Source {
	text, isInline := options.Lookup(sslPrefix + inline)
	_, isFile := options.Lookup(sslPrefix + location)
	switch {
	case isInline && isFile:
		options.Fail(sslPrefix+inline, "and '%s' cannot both be set", sslPrefix+location)
	case isInline:
		return func() ([]byte, error) { return []byte(text), nil }
	case isFile:
		return tlsfile.File("option '"+sslPrefix+location+"'", options.Path(sslPrefix+location))
	}
	return nil
}

// Load reads the certificates.
func (o *TLS) Load() (*tls.Config, error) {
	config := &tls.Config{MinVersion: o.minVersion}
	if err := o.pem.Load(config); err != nil {
		return nil, err
	}
	if o.anyHost {
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error { return o.pem.Verify(state.PeerCertificates, "") }
	}
	return config, nil
}
