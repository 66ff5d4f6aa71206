package testservices

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"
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
	cluster, stop, err := startFlink(taskManagers)
	t.Cleanup(stop)
	must(t, err)
	return cluster
}

func startSharedFlink() (string, error) {
	cluster, _, err := startFlink(2)
	if err != nil {
		return "", err
	}
	return cluster.GatewayURL, nil
}

func startFlink(taskManagers int) (c *FlinkCluster, stop func(), err error) {
	const variable = "JOINERY_TEST_FLINK_LIBS"
	libs := cmp.Or(os.Getenv(variable), cached("flink/libs"))
	if _, err := os.Stat(libs); err != nil {
		return nil, func() {}, notInstalled("flink", variable, libs)
	}
	home, keeper, err := keptFolder("flink")
	if err != nil {
		return nil, func() {}, err
	}
	var addrs [3]string
	for i := 0; i < len(addrs) && err == nil; i++ {
		addrs[i], err = freeAddr()
	}
	if err == nil {
		config := fmt.Appendf(nil, flinkConfig, portOf(addrs[0]), portOf(addrs[1]), portOf(addrs[2]), home, taskManagers)
		err = errors.Join(os.WriteFile(filepath.Join(home, "config.yaml"), config, 0o600), os.WriteFile(filepath.Join(home, "log4j2.properties"), []byte(flinkLogging), 0o600))
	}
	if err != nil {
		return nil, keeper.stop, err
	}
	java := func(class string, args ...string) []string {
		return slices.Concat([]string{"env", "FLINK_CONF_DIR=" + home, "FLINK_PLUGINS_DIR=" + filepath.Join(home, "plugins"), "java", "-Xmx1g", "-XX:+UseSerialGC",
			"-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "--add-opens=java.base/java.util=ALL-UNNAMED", "--add-opens=java.base/java.lang=ALL-UNNAMED",
			"--add-exports=java.base/sun.net.util=ALL-UNNAMED", "-Djava.io.tmpdir=" + home, "-Dlog4j.configurationFile=" + filepath.Join(home, "log4j2.properties"),
			"-cp", filepath.Join(libs, "*"), "org.apache.flink." + class}, args)
	}
	c = &FlinkCluster{JobManagerURL: "http://" + addrs[1], GatewayURL: "http://" + addrs[2]}
	c.JobManager = &Restartable{name: "jobmanager", Addr: addrs[1], ready: dial, command: java("runtime.entrypoint.StandaloneSessionClusterEntrypoint", "--configDir", home)}
	c.Gateway = &Restartable{name: "gateway", Addr: addrs[2], ready: dial, command: java("table.gateway.SqlGateway")}
	for i := range taskManagers {
		id := fmt.Sprint("taskmanager-", i)
		c.TaskManagers = append(c.TaskManagers, &Restartable{name: id, Addr: addrs[1], ready: hasTaskManager(id),
			command: java("runtime.taskexecutor.TaskManagerRunner", "--configDir", home, "-D", "taskmanager.resource-id="+id)})
	}
	all := append([]*Restartable{c.JobManager, c.Gateway}, c.TaskManagers...)
	errs := make([]error, len(all))
	var starting sync.WaitGroup
	for i, server := range all {
		starting.Go(func() { errs[i] = server.start() })
	}
	starting.Wait()
	return c, func() {
		for _, server := range all {
			server.Kill()
		}
		keeper.stop()
	}, errors.Join(errs...)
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
