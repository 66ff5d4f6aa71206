// Package deploy_test holds the files in this folder to the real binary, and to the tools that read them.
package deploy_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/joinery/joinery/internal/apitest"
)

var binary string

func TestMain(m *testing.M) { os.Exit(buildAndRun(m)) }

func buildAndRun(m *testing.M) int {
	flag.Parse()
	if testing.Short() { // these tests need promtool and systemd
		return 0
	}
	folder, err := os.MkdirTemp("", "joinery-deploy")
	if err != nil {
		fmt.Println(err)
		return 1
	}
	defer os.RemoveAll(folder)
	binary = filepath.Join(folder, "joinery")
	if output, err := exec.Command("go", "build", "-o", binary, "../cmd/server").CombinedOutput(); err != nil {
		fmt.Printf("go build: %v\n%s", err, output)
		return 1
	}
	return m.Run()
}

// serve runs the binary on a free port until the test ends, when SIGTERM must be a normal end.
func serve(t *testing.T, env []string, args ...string) apitest.Client {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	defer log.Close()
	cmd := exec.Command(binary, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = t.TempDir(), append(env, "JOINERY_LISTEN=127.0.0.1:0"), log
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		if err := cmd.Wait(); err != nil || t.Failed() {
			t.Errorf("joinery %s ended with %v:\n%s", args, err, read(t, log.Name()))
		}
	})
	var urls []string
	apitest.Eventually(t, "the server is ready", func() bool {
		urls = find(`ready.*(http://[\d.:]+)`, read(t, log.Name()))
		return urls != nil
	})
	return apitest.Client{T: t, URL: urls[0]}
}

// tool runs a checker, which must succeed, and returns what it printed.
func tool(t *testing.T, name string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		t.Fatalf("%s is missing; run this test through scripts/test, which installs it", name)
	}
	output, err := exec.CommandContext(t.Context(), name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", name, strings.Join(args, " "), err, output)
	}
	return string(output)
}

// find returns the first group of each match.
func find(pattern, text string) (groups []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return groups
}

func mustFind(t *testing.T, pattern, text string) []string {
	t.Helper()
	groups := find(pattern, text)
	if groups == nil {
		t.Fatalf("nothing matches %s", pattern)
	}
	return groups
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
