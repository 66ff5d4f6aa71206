package testservices

import (
	"fmt"
	"os"
	"testing"
)

// SecureBroker is an Apache Kafka broker with a listener that needs TLS and SASL, and one that needs neither.
type SecureBroker struct{ Secure, Plain, CAFile string }

const secureProperties = `listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_%s="%s";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
ssl.keystore.type=PEM
ssl.keystore.location=%s
`

// SecureKafka starts a broker that lasts until the test ends, and knows one account by PLAIN and both SCRAMs.
func SecureKafka(t testing.TB, user, password string) SecureBroker {
	t.Helper()
	needJava(t)
	pair := newKeyPair(t, nil)
	broker, store := SecureBroker{CAFile: pair.certificateFile}, pair.keyFile
	certificate, err := os.ReadFile(broker.CAFile)
	must(t, err)
	key, err := os.ReadFile(store)
	must(t, err)
	must(t, os.WriteFile(store, append(key, certificate...), 0o600))
	broker.Secure, err = freeAddr()
	must(t, err)

	extras := brokerExtras{listeners: ",SASL_SSL://" + broker.Secure, properties: fmt.Sprintf(secureProperties, user, password, store)}
	for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
		extras.format = append(extras.format, "--add-scram", fmt.Sprintf("%s=[name=%s,password=%s]", mechanism, user, password))
	}
	var server *process
	broker.Plain, server, err = recipe{name: "kafka", prepare: extras.prepare, ready: kafkaReady}.start()
	must(t, err)
	t.Cleanup(server.stop)
	return broker
}
