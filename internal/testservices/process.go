// Package testservices starts real, private servers for tests: MariaDB, MySQL, Redis, Kafka and Flink.
//
// Each listens on a free loopback port, keeps its data in a temporary folder, starts when it is first
// asked for, and dies with the test binary. Under scripts/test the slow starters are shared by all
// packages, so tests must not change a server's global settings, and must pick topics with Topic.
//
// A program is looked for in its JOINERY_TEST_ variable, then in the folder that
// scripts/install-services fills, then on PATH.
package testservices

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const (
	startTimeout = 3 * time.Minute
	pollInterval = 25 * time.Millisecond
	logTailBytes = 3000
	// portAttempts allows for another process taking a port between its choice and its use.
	portAttempts = 3
)

// supervisor runs a server until its own standard input closes, which happens
// however the parent ends, and then removes the server's folder.
const supervisor = `trap '' INT TERM HUP
folder=$1; shift
exec 3<&0
"$@" & server=$!
{ read -r _ <&3; kill -9 $server; } &
watcher=$!
wait $server
kill -9 $watcher
rm -rf "$folder"`

var errExited = errors.New("exited while starting")

// process is a running server.
type process struct {
	stdin  io.Closer // of its supervisor; closing it kills the server
	exited chan struct{}
}

var running struct {
	sync.Mutex
	processes []*process
}

// Main runs a package's tests, stops the servers that they started, and exits. Call it from TestMain.
func Main(m *testing.M) {
	code := m.Run()
	StopAll()
	os.Exit(code)
}

// StopAll stops every server that this process started.
func StopAll() {
	running.Lock()
	defer running.Unlock()
	for _, p := range running.processes {
		p.stop()
	}
	running.processes = nil
}

func (p *process) stop() {
	_ = p.stdin.Close()
	<-p.exited
}

// recipe says how to run one kind of server.
type recipe struct {
	name string
	// prepare fills the folder, and returns the command line of a server on addr.
	prepare func(folder, addr string) ([]string, error)
	ready   func(addr string) error
}

// start runs the server and returns its address once it answers.
func (r recipe) start() (addr string, p *process, err error) {
	for range portAttempts {
		if addr, err = freeAddr(); err != nil {
			break
		}
		if p, err = r.startOn(addr); !errors.Is(err, errExited) {
			break
		}
	}
	if err != nil {
		return "", nil, fmt.Errorf("starting %s: %w", r.name, err)
	}
	return addr, p, nil
}

func (r recipe) startOn(addr string) (*process, error) {
	folder, err := os.MkdirTemp("", "joinery-"+r.name+"-")
	if err != nil {
		return nil, err
	}
	command, err := r.prepare(folder, addr)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(folder))
	}
	log, err := os.Create(filepath.Join(folder, "server.log"))
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(folder))
	}
	defer log.Close()
	p, err := supervise(folder, command, log)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(folder))
	}
	if err := p.await(func() error { return r.ready(addr) }); err != nil {
		p.stop()
		return nil, fmt.Errorf("%w; its log ends:\n%s", err, tail(log))
	}
	return p, nil
}

func supervise(folder string, command []string, log io.Writer) (*process, error) {
	cmd := exec.Command("sh", append([]string{"-c", supervisor, "sh", folder}, command...)...)
	cmd.Dir = folder
	cmd.Stdout, cmd.Stderr = log, log
	// In a group of its own, the server is spared the Ctrl-C meant for its clients.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{stdin: stdin, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	running.Lock()
	defer running.Unlock()
	running.processes = append(running.processes, p)
	return p, nil
}

func (p *process) await(ready func() error) error {
	deadline := time.After(startTimeout)
	for {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return errExited
		case <-deadline:
			return fmt.Errorf("no answer after %s: %w", startTimeout, err)
		case <-time.After(pollInterval):
		}
	}
}

func tail(log *os.File) []byte {
	size, _ := log.Seek(0, io.SeekEnd)
	text := make([]byte, min(size, logTailBytes))
	n, _ := log.ReadAt(text, size-int64(len(text)))
	return text[:n]
}

// run runs a set-up command to its end.
func run(command ...string) error {
	if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %s\n%s", filepath.Base(command[0]), err.Error(), output)
	}
	return nil
}

func portOf(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }

// dial checks that something listens on addr.
func dial(addr string) error {
	conn, err := net.DialTimeout("tcp", addr, time.Second)
	if err != nil {
		return err
	}
	return conn.Close()
}

// cached returns a path within the folder that scripts/install-services fills.
func cached(path string) string {
	home, _ := os.UserHomeDir()
	root := os.Getenv("XDG_CACHE_HOME")
	if root == "" {
		root = filepath.Join(home, ".cache")
	}
	return filepath.Join(root, "joinery", path)
}

// findProgram returns the program that an environment variable names, or else the first of the candidates that exists.
func findProgram(service, variable string, candidates ...string) (string, error) {
	if path := os.Getenv(variable); path != "" {
		candidates = []string{path}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", notInstalled(service, variable, candidates[0])
}

func notInstalled(service, variable, path string) error {
	return fmt.Errorf("%s was not found: run `scripts/install-services %s`, or set %s to its path", path, service, variable)
}

func uniqueName(prefix string) string { return prefix + strings.ToLower(rand.Text()[:12]) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
