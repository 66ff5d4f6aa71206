package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/apitest"
	"github.com/joinery/joinery/internal/testservices"
)

var binary string

func TestMain(m *testing.M) { os.Exit(buildAndRun(m)) }

func buildAndRun(m *testing.M) int {
	folder, err := os.MkdirTemp("", "joinery-binary")
	if err != nil {
		fmt.Println(err)
		return 1
	}
	defer os.RemoveAll(folder)
	binary = filepath.Join(folder, "joinery")
	if output, err := exec.Command("go", "build", "-pgo=off", "-o", binary, ".").CombinedOutput(); err != nil {
		fmt.Printf("go build: %v\n%s", err, output)
		return 1
	}
	defer testservices.StopAll()
	return m.Run()
}

// command prepares the binary, with no setting of the test's environment but those in env.
func command(t *testing.T, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(s string) bool { return strings.HasPrefix(s, "JOINERY_") }), env...)
	return cmd
}

// run runs the binary to its end, and checks whether it succeeded and what it printed.
func run(t *testing.T, succeeds bool, prints string, args ...string) {
	t.Helper()
	output, err := command(t, nil, args...).CombinedOutput()
	if (err == nil) != succeeds || !strings.Contains(string(output), prints) {
		t.Fatalf("joinery %s: %v, want success=%v and %q:\n%s", args, err, succeeds, prints, output)
	}
}

type process struct {
	apitest.Client
	cmd     *exec.Cmd
	logPath string
}

// launch starts a server on a free port, and waits until it is ready.
func launch(t *testing.T, env []string, args ...string) *process {
	t.Helper()
	p := spawn(t, env, args...)
	p.URL = p.awaitLog(`msg=ready url=(\S+)`)[1]
	return p
}

// spawn starts the binary with both of its outputs in the log.
func spawn(t *testing.T, env []string, args ...string) *process {
	t.Helper()
	return spawnCommand(t, command(t, append(env, "JOINERY_LISTEN=127.0.0.1:0"), args...))
}

func spawnCommand(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{cmd: cmd, logPath: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(p.logPath)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	p.cmd.Stdout, p.cmd.Stderr = log, log
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.kill()
		if t.Failed() {
			t.Logf("the server's log:\n%s", p.log())
		}
	})
	p.T = t
	return p
}

func (p *process) log() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

func (p *process) awaitLog(pattern string) (match []string) {
	p.T.Helper()
	apitest.Eventually(p.T, "the log has "+pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(p.log())
		return match != nil
	})
	return match
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

func (p *process) address() string { return strings.TrimPrefix(p.URL, "http://") }

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// copyExample copies a file of examples/shop into folder, replacing each old text with the new one after it.
func copyExample(t *testing.T, name, folder string, oldNew ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", "examples", "shop", name))
	if err != nil {
		t.Fatal(err)
	}
	return writeFile(t, filepath.Join(folder, name), strings.NewReplacer(oldNew...).Replace(string(text)))
}
