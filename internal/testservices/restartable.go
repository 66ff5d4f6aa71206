package testservices

import (
	"os"
	"testing"
)

// Restartable is a server that can be killed, and started again with the same address and data.
type Restartable struct {
	Addr string

	name    string
	command []string
	ready   func(addr string) error
	process *process
}

func (r *Restartable) start() (err error) {
	r.process, err = recipe{r.name, func(_, _ string) ([]string, error) { return r.command, nil }, r.ready}.startOn(r.Addr)
	return err
}

// Kill ends the server at once, if it is running.
func (r *Restartable) Kill() {
	if r.process != nil {
		r.process.stop()
		r.process = nil
	}
}

// Start returns once the server answers again.
func (r *Restartable) Start(t testing.TB) {
	t.Helper()
	must(t, r.start())
}

// keptFolder makes a folder that outlasts its servers. It is removed when the keeper process is stopped, or this process ends.
func keptFolder(name string) (folder string, keeper *process, err error) {
	if folder, err = os.MkdirTemp("", "joinery-"+name+"-"); err != nil {
		return "", nil, err
	}
	keeper, err = supervise(folder, []string{"sleep", "1000000"}, nil)
	return folder, keeper, err
}

// startRestartable starts a server that lasts until the test ends.
func startRestartable(t testing.TB, r recipe) *Restartable {
	t.Helper()
	NotShort(t)
	folder, keeper, err := keptFolder(r.name)
	must(t, err)
	t.Cleanup(keeper.stop)
	server := &Restartable{name: r.name, ready: r.ready}
	server.Addr, err = freeAddr()
	must(t, err)
	server.command, err = r.prepare(folder, server.Addr)
	must(t, err)
	t.Cleanup(server.Kill)
	server.Start(t)
	return server
}

// OwnKafka starts an Apache Kafka broker that lasts until the test ends, and that the test may kill.
func OwnKafka(t testing.TB) *Restartable {
	t.Helper()
	return startRestartable(t, recipe{"kafka", brokerExtras{}.prepare, kafkaReady})
}
