package enrich

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/joinery/joinery/dimension/file"
	"github.com/joinery/joinery/internal/apitest"
	"github.com/joinery/joinery/internal/testservices"
)

var recordWith = flag.String("record-with", "", "have this released binary write testdata/operators/format-N for the current format")

// A folder that a released binary left with every operator in mid-flight must behave as one that this build has kept all along.
func TestEveryOperatorCarriesOnFromAReleasedFolder(t *testing.T) {
	history, sequel := readCommands(t, "testdata/operators/history.test"), readCommands(t, "testdata/operators/sequel.test")
	if *recordWith != "" {
		recordFolder(t, history, fmt.Sprint("testdata/operators/format-", currentFormat))
	}
	for version := 1; version <= currentFormat; version++ {
		saved := fmt.Sprint("testdata/operators/format-", version)
		stamp, err := os.ReadFile(saved + ".time")
		if err != nil {
			t.Fatal(err)
		}
		recorded, err := time.Parse(time.RFC3339Nano, strings.TrimSpace(string(stamp)))
		if err != nil {
			t.Fatal(err)
		}
		withFiles := func(h *harness) {
			h.config.Files, h.config.Connectors["filesystem"] = t.TempDir(), file.Factory
			h.clock.Store(recorded.UnixMicro())
		}
		twin, opened := newHarness(t, withFiles), newHarness(t, withFiles, startingFrom(saved))
		twin.play(history)
		before := opened.sameViewsAs(twin)
		twin.play(sequel)
		opened.play(sequel)
		for name, rows := range opened.sameViewsAs(twin) {
			if slices.Equal(rows, before[name]) {
				t.Errorf("the sequel leaves %s as it was, so it does not try its state", name)
			}
		}
		opened.must(opened.parts.AwaitSinks(context.Background(), 10*time.Second))
		report, err := os.ReadFile(filepath.Join(opened.config.Files, "report.csv"))
		opened.must(err)
		opened.equal("the file", strings.Fields(string(report)), strings.Fields("id,item 1,pen 2,ink 3,pen 4,pad 5,cap 6,ink 7,cap 8,nib"))
		for _, h := range []*harness{twin, opened} {
			h.crash(0, 0)
			h.pass(2 * time.Hour)
		}
		opened.sameViewsAs(twin)
		opened.equal("a view whose state has expired", opened.rows("timed_total", 10), nil)
	}
}

func readCommands(t *testing.T, path string) []command {
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return parseScript(string(content))[0].commands
}

func (c command) writeFile(dir string) error {
	return os.WriteFile(filepath.Join(dir, c.words[1]), []byte(strings.Join(c.body, "\n")+"\n"), 0o600)
}

func (h *harness) play(commands []command) {
	h.t.Helper()
	r := scriptRun{harness: h}
	for _, c := range commands {
		r.place = fmt.Sprint("line ", c.line)
		if c.words[0] == "file" {
			r.err = c.writeFile(h.config.Files)
		} else {
			r.run(c)
		}
		h.must(r.err)
	}
}

// sameViewsAs checks that two engines have the same rows in every view, and returns those.
func (h *harness) sameViewsAs(twin *harness) map[string][]string {
	h.t.Helper()
	views := map[string][]string{}
	for _, view := range twin.List(KindView) {
		views[view.Name] = h.rows(view.Name, 100)
		h.equal(view.Name, views[view.Name], twin.rows(view.Name, 100))
	}
	return views
}

// recordFolder plays the history to the released binary, kills it, and notes the time.
func recordFolder(t *testing.T, history []command, to string) {
	files, address := t.TempDir(), testservices.FreeAddr(t)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var server *exec.Cmd
	start := func() {
		server = exec.CommandContext(t.Context(), *recordWith, "--listen", address, "--data", to, "--files", files)
		must(server.Start())
		apitest.Eventually(t, "the server is ready", func() bool { return exec.Command(*recordWith, "health", "--listen", address).Run() == nil })
	}
	post := func(path string, c command) {
		reply, err := http.Post("http://"+address+path, "", strings.NewReader(strings.Join(c.body, "\n")))
		must(err)
		defer reply.Body.Close()
		if text, _ := io.ReadAll(reply.Body); reply.StatusCode != http.StatusOK {
			t.Fatalf("line %d: %s", c.line, text)
		}
	}
	must(os.RemoveAll(to))
	start()
	for _, c := range history {
		switch c.words[0] {
		case "file":
			must(c.writeFile(files))
		case "sql":
			post("/v1/sql", c)
		case "post":
			post("/v1/tables/"+c.words[1]+"/events", c)
		case "restart":
			must(server.Process.Signal(syscall.SIGTERM))
			must(server.Wait())
			start()
		}
	}
	must(server.Process.Kill())
	_ = server.Wait()
	must(os.WriteFile(to+".time", []byte(time.Now().UTC().Format(time.RFC3339Nano)+"\n"), 0o600))
}
