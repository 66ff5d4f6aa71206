package testservices

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// FlinkCluster is a JobManager, TaskManagers and a SQL gateway, each a process of its own.
type FlinkCluster struct {
	GatewayURL, JobManagerURL string
	JobManager, Gateway       *Restartable
	TaskManagers              []*Restartable
}

// flinkConfig spells out the memory that Flink's start scripts would work out, and notices a dead process sooner than by default.
const flinkConfig = `
jobmanager.rpc.address: 127.0.0.1
jobmanager.rpc.port: %[1]s
jobmanager.bind-host: 127.0.0.1
taskmanager.host: 127.0.0.1
taskmanager.bind-host: 127.0.0.1
rest.address: 127.0.0.1
rest.bind-address: 127.0.0.1
rest.port: %[2]s
sql-gateway.endpoint.rest.address: 127.0.0.1
sql-gateway.endpoint.rest.bind-address: 127.0.0.1
sql-gateway.endpoint.rest.port: %[3]s
execution.checkpointing.dir: file://%[4]s/checkpoints
io.tmp.dirs: %[4]s
web.tmpdir: %[4]s
parallelism.default: %[5]d
taskmanager.numberOfTaskSlots: %[5]d
taskmanager.load-balance.mode: SLOTS
heartbeat.interval: 1s
heartbeat.timeout: 20s
cluster.registration.max-timeout: 1s
cluster.registration.error-delay: 1s
cluster.registration.refused-registration-delay: 1s
taskmanager.registration.timeout: 30d
restart-strategy.exponential-delay.max-backoff: 2s
jobmanager.memory.heap.size: 512m
taskmanager.cpu.cores: 1
taskmanager.memory.task.heap.size: 896m
taskmanager.memory.task.off-heap.size: 0m
taskmanager.memory.framework.heap.size: 128m
taskmanager.memory.framework.off-heap.size: 128m
taskmanager.memory.network.min: 64m
taskmanager.memory.network.max: 64m
taskmanager.memory.managed.size: 64m
taskmanager.memory.jvm-metaspace.size: 256m
taskmanager.memory.jvm-overhead.min: 192m
taskmanager.memory.jvm-overhead.max: 192m
`

const flinkLogging = `rootLogger.level = WARN
rootLogger.appenderRef.console.ref = console
appender.console.name = console
appender.console.type = CONSOLE
`

// Flink starts a cluster that lasts until the test ends. A job spreads over all its TaskManagers, and fits on any one.
func Flink(t testing.TB, taskManagers int) *FlinkCluster {
	t.Helper()
	NotShort(t)
	cluster, err := startFlink(taskManagers, t.Cleanup)
	must(t, err)
	return cluster
}

func startSharedFlink() (string, error) {
	cluster, err := startFlink(2, func(func()) {}) // StopAll stops it
	if err != nil {
		return "", err
	}
	return cluster.GatewayURL, nil
}

// startFlink passes to cleanup what stops the cluster, even if it fails.
func startFlink(taskManagers int, cleanup func(func())) (*FlinkCluster, error) {
	libs, err := findLibs("flink", "JOINERY_TEST_FLINK_LIBS")
	if err != nil {
		return nil, err
	}
	home, keeper, err := keptFolder("flink")
	if err != nil {
		return nil, err
	}
	cleanup(keeper.stop)
	var addrs [3]string
	for i := range addrs {
		if addrs[i], err = freeAddr(); err != nil {
			return nil, err
		}
	}
	config := fmt.Appendf(nil, flinkConfig, portOf(addrs[0]), portOf(addrs[1]), portOf(addrs[2]), home, taskManagers)
	logging := filepath.Join(home, "log4j2.properties")
	if err := errors.Join(os.WriteFile(filepath.Join(home, "config.yaml"), config, 0o600), os.WriteFile(logging, []byte(flinkLogging), 0o600)); err != nil {
		return nil, err
	}
	java := func(class string, args ...string) []string {
		return slices.Concat([]string{"env", "FLINK_CONF_DIR=" + home, "FLINK_PLUGINS_DIR=" + filepath.Join(home, "plugins"), "java", "-Xmx1g", "-XX:+UseSerialGC",
			"-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "--add-opens=java.base/java.util=ALL-UNNAMED", "--add-opens=java.base/java.lang=ALL-UNNAMED",
			"--add-exports=java.base/sun.net.util=ALL-UNNAMED", "-Djava.io.tmpdir=" + home, "-Dlog4j.configurationFile=" + logging,
			"-cp", libs, "org.apache.flink." + class}, args)
	}
	c := &FlinkCluster{JobManagerURL: "http://" + addrs[1], GatewayURL: "http://" + addrs[2]}
	c.JobManager = &Restartable{name: "jobmanager", Addr: addrs[1], ready: dial, command: java("runtime.entrypoint.StandaloneSessionClusterEntrypoint", "--configDir", home)}
	c.Gateway = &Restartable{name: "gateway", Addr: addrs[2], ready: dial, command: java("table.gateway.SqlGateway")}
	for i := range taskManagers {
		id := fmt.Sprint("taskmanager-", i)
		c.TaskManagers = append(c.TaskManagers, &Restartable{name: id, Addr: addrs[1], ready: hasTaskManager(id),
			command: java("runtime.taskexecutor.TaskManagerRunner", "--configDir", home, "-D", "taskmanager.resource-id="+id)})
	}
	var starting errgroup.Group
	for _, server := range append([]*Restartable{c.JobManager, c.Gateway}, c.TaskManagers...) {
		cleanup(server.Kill)
		starting.Go(server.start)
	}
	return c, starting.Wait()
}

func hasTaskManager(id string) func(addr string) error {
	return func(addr string) error {
		time.Sleep(200 * time.Millisecond) // each answer costs the starting JobManager a good deal
		reply, err := (&http.Client{Timeout: 5 * time.Second}).Get("http://" + addr + "/taskmanagers")
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		var listed struct{ TaskManagers []struct{ ID string } }
		if err := json.NewDecoder(reply.Body).Decode(&listed); err != nil {
			return err
		}
		if !slices.Contains(listed.TaskManagers, struct{ ID string }{id}) {
			return errors.New("it has not registered yet")
		}
		return nil
	}
}
