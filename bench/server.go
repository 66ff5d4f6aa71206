package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A server is the binary with default flags, on a new data folder.
type server struct {
	address     string
	connections int // for bulk posts
	dir         string
	process     *exec.Cmd
	startup     time.Duration
	defined     time.Time // when its script was sent
	profiled    bool
	keyed       bool // bulk posts have an Idempotency-Key
}

func (b *bench) start(ctx context.Context) (*server, error) {
	return b.startAs(ctx, "data", b.data)
}

// startAs starts a server that may read the files in a folder, and whose profile's name begins with label.
func (b *bench) startAs(ctx context.Context, label, files string, flags ...string) (*server, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &server{address: free.Addr().String(), connections: b.Connections}
	if s.dir, err = os.MkdirTemp(b.scratch, label+"-"); errors.Join(err, free.Close()) != nil {
		return nil, err
	}
	s.process = command(ctx, b.Binary, "--listen", s.address, "--data", s.dir, "--files", files, "--log-level", "warn")
	s.process.Args = append(s.process.Args, flags...)
	s.profiled = b.Profiles != ""
	if s.profiled {
		if err := os.MkdirAll(b.Profiles, 0o750); err != nil {
			return nil, err
		}
		s.process.Args = append(s.process.Args, "--cpu-profile", filepath.Join(b.Profiles, filepath.Base(s.dir)+".prof"))
	}
	began := time.Now()
	if err := s.process.Start(); err != nil {
		return nil, err
	}
	for {
		_, err := s.call(http.MethodGet, "/readyz", "")
		s.startup = time.Since(began)
		if err == nil {
			return s, nil
		}
		if s.startup > 10*time.Second {
			s.stop()
			return nil, err
		}
		time.Sleep(time.Millisecond)
	}
}

func (s *server) stop() {
	signal := os.Kill
	if s.profiled {
		signal = os.Interrupt // so that it writes the profile
	}
	_ = s.process.Process.Signal(signal) // it may be gone already
	_ = s.process.Wait()                 // it was killed
	_ = os.RemoveAll(s.dir)              // the whole scratch folder goes at the end
}

func (s *server) paused(meanwhile func()) error {
	if err := s.process.Process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	meanwhile()
	return s.process.Process.Signal(syscall.SIGCONT)
}

func (s *server) call(method, path, body string) ([]byte, error) {
	request, err := http.NewRequest(method, "http://"+s.address+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s", method, path, reply)
	}
	return reply, err
}

func (s *server) sql(script string) error {
	_, err := s.call(http.MethodPost, "/v1/sql", script)
	return err
}

// metric returns the value of a metric with no labels, or NaN.
func (s *server) metric(name string) float64 {
	text, _ := s.call(http.MethodGet, "/metrics", "") // a failure shows as NaN
	_, rest, _ := strings.Cut(string(text), "\n"+name+" ")
	rest, _, _ = strings.Cut(rest, "\n")
	if value, err := strconv.ParseFloat(rest, 64); err == nil {
		return value
	}
	return math.NaN()
}

func (s *server) memory(name string) (float64, error) { return memoryOf(s.process.Process.Pid, name) }

// memoryOf returns a figure of /proc/PID/status, such as VmHWM, in MiB.
func memoryOf(pid int, name string) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	found := regexp.MustCompile(name + `:\s*(\d+) kB`).FindSubmatch(status)
	if found == nil {
		return 0, errors.Join(err, errors.New("the process's status has no "+name))
	}
	kib, err := strconv.ParseFloat(string(found[1]), 64)
	return kib / 1024, err
}

func (s *server) cpuTime() time.Duration {
	if s.process == nil { // it is served by a test
		return 0
	}
	return cpuTime(s.process.Process.Pid)
}

// cpuTime returns a process's user and system time, to the hundredth of a second.
func cpuTime(pid int) time.Duration {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // a process that has gone fails its run anyway
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	ticks := 0
	for _, field := range fields[min(11, len(fields)):min(13, len(fields))] {
		n, _ := strconv.Atoi(field)
		ticks += n
	}
	return time.Duration(ticks) * 10 * time.Millisecond
}
