package testservices

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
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
	addr   string
	pid    int       // of its supervisor
	stdin  io.Closer // of its supervisor; closing it kills the server
	exited chan struct{}
}

var running struct {
	sync.Mutex
	processes []*process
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

// serverPID finds the supervisor's first child, which needs Linux.
func (p *process) serverPID() (pid int, err error) {
	children, err := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", p.pid))
	if err != nil {
		return 0, err
	}
	_, err = fmt.Sscan(string(children), &pid)
	return pid, err
}

// recipe says how to run one kind of server.
type recipe struct {
	name string
	// prepare fills the folder, and returns the command line of a server on addr.
	prepare func(folder, addr string) ([]string, error)
	ready   func(addr string) error
}

// start runs the server on a free port, and returns once it answers.
func (r recipe) start() (p *process, err error) {
	for range portAttempts {
		var addr string
		if addr, err = freeAddr(); err == nil {
			p, err = r.startOn(addr)
		}
		if !errors.Is(err, errExited) {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", r.name, err)
	}
	return p, nil
}

// startFor starts a server that lasts until the test ends.
func (r recipe) startFor(t testing.TB) *process {
	t.Helper()
	NotShort(t)
	p, err := r.start()
	must(t, err)
	t.Cleanup(p.stop)
	return p
}

// startShared returns the address of a server that lasts until StopAll.
func (r recipe) startShared() (string, error) {
	p, err := r.start()
	if err != nil {
		return "", err
	}
	return p.addr, nil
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
	p.addr = addr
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
	p := &process{pid: cmd.Process.Pid, stdin: stdin, exited: make(chan struct{})}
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
	return filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "joinery", path)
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

// findLibs returns the class path of a Java service.
func findLibs(service, variable string) (string, error) {
	libs := cmp.Or(os.Getenv(variable), cached(service+"/libs"))
	if _, err := os.Stat(libs); err != nil {
		return "", notInstalled(service, variable, libs)
	}
	return filepath.Join(libs, "*"), nil
}

func notInstalled(service, variable, path string) error {
	return fmt.Errorf("%s was not found: run `scripts/install-services %s`, or set %s to its path", path, service, variable)
}

// These ports are below those that the kernel hands out, so no connection or listener on port 0 takes one.
const (
	firstPort  = 20000
	portCount  = 12000
	claimTries = 100
)

// claims holds the UDP port of each address given out, which keeps other test processes off its TCP twin.
var claims sync.Map

// FreeAddr returns a loopback address that stays free for a server that starts later, or restarts.
func FreeAddr(t testing.TB) string {
	t.Helper()
	addr, err := freeAddr()
	must(t, err)
	return addr
}

func freeAddr() (addr string, err error) {
	for range claimTries {
		addr = fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(portCount))
		if err = claim(addr); err == nil {
			return addr, nil
		}
	}
	return "", fmt.Errorf("no free port: %w", err)
}

func claim(addr string) error {
	held, err := net.ListenPacket("udp", addr)
	if err != nil {
		return err
	}
	claims.Store(addr, held)
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	return listener.Close()
}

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
