package soak

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/apitest"
)

const (
	megabyte = 1 << 20
	patience = 2 * time.Minute
	pause    = 10 * time.Millisecond
)

var (
	full   = os.Getenv("JOINERY_SOAK") != ""
	binary string
	client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}
)

func TestMain(m *testing.M) { os.Exit(buildAndRun(m)) }

func buildAndRun(m *testing.M) int {
	flag.Parse()
	if testing.Short() { // these tests load the binary for minutes
		return 0
	}
	folder, err := os.MkdirTemp("", "joinery-binary")
	if err != nil {
		fmt.Println(err)
		return 1
	}
	defer os.RemoveAll(folder)
	binary = filepath.Join(folder, "joinery")
	if output, err := exec.Command("go", "build", "-pgo=off", "-o", binary, "../cmd/server").CombinedOutput(); err != nil {
		fmt.Printf("go build: %v\n%s", err, output)
		return 1
	}
	return m.Run()
}

func sized(quick, whole int) int {
	if full {
		return whole
	}
	return quick
}

// bound, in the full form only, logs a figure and requires it to be under limit.
func bound(t testing.TB, what string, got, limit float64) {
	t.Helper()
	if !full {
		return
	}
	t.Logf("%s: %.2f", what, got)
	if got >= limit {
		t.Errorf("%s is %.2f, want under %.2f", what, got, limit)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// await polls until check has no complaint. It gives up early once another goroutine has failed the test.
func await(t testing.TB, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(pause) {
		err := check()
		if err == nil {
			return
		}
		if t.Failed() || time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// A server is one data folder and the process that serves it now.
type server struct {
	t      testing.TB
	folder string
	flags  []string
	cmd    *exec.Cmd
	url    atomic.Value // a string: empty while the process is down, as its port may be another's by then
}

func newServer(t testing.TB, flags ...string) *server {
	s := &server{t: t, folder: t.TempDir(), flags: flags}
	t.Cleanup(func() {
		s.kill()
		if t.Failed() {
			t.Logf("the last process's log:\n%.4000s", s.log())
		}
	})
	s.start()
	return s
}

var readyLine = regexp.MustCompile(`msg=ready url=(\S+)\s`)

// start returns how long the process took to become ready.
func (s *server) start() time.Duration {
	log, err := os.Create(filepath.Join(s.folder, "log"))
	must(s.t, err)
	defer log.Close()
	s.cmd = exec.Command(binary, append([]string{"serve", "--listen", "127.0.0.1:0", "--files", s.folder}, s.flags...)...)
	s.cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "JOINERY_") })
	s.cmd.Dir, s.cmd.Stdout, s.cmd.Stderr = s.folder, log, log
	began := time.Now()
	must(s.t, s.cmd.Start())
	await(s.t, func() error {
		match := readyLine.FindStringSubmatch(s.log())
		if match == nil {
			return fmt.Errorf("the server is not ready after %s", time.Since(began))
		}
		s.url.Store(match[1])
		return nil
	})
	return time.Since(began)
}

func (s *server) kill() {
	s.url.Store("")
	if s.cmd != nil && s.cmd.Process != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
	}
}

func (s *server) log() string {
	text, _ := os.ReadFile(filepath.Join(s.folder, "log"))
	return string(text)
}

func (s *server) base() string { return s.url.Load().(string) }

func (s *server) address() string { return strings.TrimPrefix(s.base(), "http://") }

// api is for the test's own goroutine, as it ends the test on any failure.
func (s *server) api() apitest.Client { return apitest.Client{T: s.t, URL: s.base()} }

// try posts once, from any goroutine. The status is 0 if no whole reply came.
func (s *server) try(path, body, idempotencyKey string) (status int, reply string) {
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.base()+path, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	if idempotencyKey != "" {
		request.Header.Set("Idempotency-Key", idempotencyKey)
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(text)
}

// insist posts until it is acknowledged, as a careful client would. A refusal that is final fails the test.
func (s *server) insist(path, body, idempotencyKey string) (reply string, ok bool) {
	for deadline := time.Now().Add(patience); s.t.Context().Err() == nil; time.Sleep(pause) {
		status, reply := s.try(path, body, idempotencyKey)
		if status == http.StatusOK {
			return reply, true
		}
		passing := status == 0 || status == http.StatusServiceUnavailable || status == http.StatusInsufficientStorage
		if !passing || time.Now().After(deadline) {
			s.t.Errorf("POST %s: %d %.500s", path, status, reply)
			break
		}
	}
	return "", false
}

func (s *server) metric(name string) float64 {
	s.t.Helper()
	return s.number(s.api().Get("/metrics").Body, `(?m)^joinery_`+name+` (\S+)`)
}

// memory returns VmRSS or its peak, VmHWM, in MB. That needs Linux, so the quick forms get 0.
func (s *server) memory(field string) float64 {
	if !full {
		return 0
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	must(s.t, err)
	return s.number(string(status), field+`:\s+(\d+) kB`) / 1024
}

func (s *server) number(text, pattern string) float64 {
	s.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		s.t.Fatalf("nothing matches %s", pattern)
	}
	value, err := strconv.ParseFloat(match[1], 64)
	must(s.t, err)
	return value
}
