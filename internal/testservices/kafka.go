package testservices

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// DefaultPartitions is how many partitions the brokers give a topic that is created without a count.
const DefaultPartitions = 3

// Kafka returns the address of an Apache Kafka broker that other tests use too. On a machine
// without Java it is kfake's, unless CI is set. A broker tells clients its own address, so a
// Relay cannot cut them off from it: stage faults with FakeKafka or a KafkaRelay.
func Kafka(t testing.TB) string {
	t.Helper()
	return locateShared(t, "kafka")
}

// ApacheKafka is Kafka for a test in which kfake cannot stand in.
func ApacheKafka(t testing.TB) string {
	t.Helper()
	needJava(t)
	return Kafka(t)
}

// OwnKafka starts an Apache Kafka broker that lasts until the test ends, and that the test may kill.
func OwnKafka(t testing.TB) *Restartable {
	t.Helper()
	return startRestartable(t, brokerExtras{}.recipe())
}

func needJava(t testing.TB) {
	t.Helper()
	NotShort(t)
	if _, err := exec.LookPath("java"); err != nil && os.Getenv("CI") == "" {
		t.Skip("Apache Kafka needs Java")
	}
}

// Topic returns a topic name that no other test uses.
func Topic() string { return uniqueName("test-") }

// FakeBroker is a kfake cluster, whose Control methods inject faults.
type FakeBroker struct {
	*kfake.Cluster
	Addr string
}

// FakeKafka starts a broker in this process that lasts until the test ends.
func FakeKafka(t testing.TB, options ...kfake.Opt) *FakeBroker {
	t.Helper()
	broker, err := startFake(options...)
	must(t, err)
	t.Cleanup(broker.Close)
	return broker
}

func startFake(options ...kfake.Opt) (*FakeBroker, error) {
	defaults := []kfake.Opt{kfake.NumBrokers(1), kfake.DefaultNumPartitions(DefaultPartitions)}
	cluster, err := kfake.NewCluster(append(defaults, options...)...)
	if err != nil {
		return nil, err
	}
	return &FakeBroker{Cluster: cluster, Addr: cluster.ListenAddrs()[0]}, nil
}

func startSharedKafka() (string, error) {
	if _, err := exec.LookPath("java"); err == nil {
		return brokerExtras{}.recipe().startShared()
	}
	if os.Getenv("CI") != "" {
		return "", errors.New("java was not found, and CI needs the real broker: run `scripts/install-services kafka`")
	}
	fmt.Fprintln(os.Stderr, "java was not found, so kfake stands in for Apache Kafka")
	broker, err := startFake()
	if err != nil {
		return "", err
	}
	return broker.Addr, nil
}

const brokerProperties = `process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s%[5]s
advertised.listeners=PLAINTEXT://%[1]s%[5]s
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[2]s
log.dirs=%[3]s
num.partitions=%[4]d
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
`

// Tests run a broker that starts quickly and stays small.
const smallProperties = `log.cleaner.dedupe.buffer.size=8388608
log.index.size.max.bytes=262144
`

var (
	smallJVM = []string{"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}
	// stockJVM is what Kafka's own start script passes.
	stockJVM = []string{"-Xms1G", "-Xmx1G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
		"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15"}
)

// StockKafka starts a broker for a benchmark, with Kafka's own memory and compiler settings. It lasts until StopAll.
func StockKafka() (addr string, pid int, err error) {
	broker, err := brokerExtras{stock: true}.recipe().start()
	if err != nil {
		return "", 0, err
	}
	pid, err = broker.serverPID()
	return broker.addr, pid, err
}

// brokerExtras are added to a broker's listeners, its properties and the arguments that format its storage.
type brokerExtras struct {
	listeners, properties string
	format                []string
	stock                 bool
}

func (extras brokerExtras) recipe() recipe { return recipe{"kafka", extras.prepare, kafkaReady} }

func (extras brokerExtras) prepare(folder, addr string) ([]string, error) {
	libs, err := findLibs("kafka", "JOINERY_TEST_KAFKA_LIBS")
	if err != nil {
		return nil, err
	}
	controller, err := freeAddr()
	if err != nil {
		return nil, err
	}
	config := filepath.Join(folder, "server.properties")
	properties := fmt.Appendf(nil, brokerProperties, addr, controller, filepath.Join(folder, "data"), DefaultPartitions, extras.listeners)
	jvm := stockJVM
	if !extras.stock {
		jvm = smallJVM
		properties = append(properties, smallProperties...)
	}
	if err := os.WriteFile(config, append(properties, extras.properties...), 0o600); err != nil {
		return nil, err
	}
	java := slices.Concat([]string{"java"}, jvm, []string{"-XX:-UsePerfData", "-cp", libs})
	format := []string{"kafka.tools.StorageTool", "format", "--cluster-id", "am9pbmVyeS10ZXN0LWlkMQ", "--config", config}
	return append(java, "kafka.Kafka", config), run(slices.Concat(java, format, extras.format)...)
}

func kafkaReady(addr string) error {
	if err := dial(addr); err != nil {
		return err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(addr))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
	if err == nil && len(metadata.Brokers) == 0 {
		return errors.New("the broker has not registered yet")
	}
	return err
}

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
	broker := SecureBroker{Secure: FreeAddr(t), CAFile: pair.certificateFile}
	certificate, err := os.ReadFile(pair.certificateFile)
	must(t, err)
	key, err := os.ReadFile(pair.keyFile)
	must(t, err)
	must(t, os.WriteFile(pair.keyFile, append(key, certificate...), 0o600))

	extras := brokerExtras{listeners: ",SASL_SSL://" + broker.Secure, properties: fmt.Sprintf(secureProperties, user, password, pair.keyFile)}
	for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
		extras.format = append(extras.format, "--add-scram", fmt.Sprintf("%s=[name=%s,password=%s]", mechanism, user, password))
	}
	broker.Plain = extras.recipe().startFor(t).addr
	return broker
}
