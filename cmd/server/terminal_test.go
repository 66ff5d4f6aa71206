package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/joinery/joinery/internal/apitest"
	"github.com/joinery/joinery/internal/testservices"
)

// pipe runs the binary on input, and checks whether it succeeded and that it printed each fragment.
func pipe(t *testing.T, input string, succeeds bool, args []string, fragments ...string) string {
	t.Helper()
	cmd := command(t, nil, args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	for _, fragment := range fragments {
		if (err == nil) != succeeds || !strings.Contains(string(output), fragment) {
			t.Fatalf("joinery %s: %v, want success=%v and %q:\n%s", args, err, succeeds, fragment, output)
		}
	}
	return string(output)
}

func TestEveryHelpHasExamples(t *testing.T) {
	for _, name := range strings.Fields("serve demo sql apply tail post run check migrate backup restore health version") {
		run(t, true, "Examples:\n  joinery ", name, "--help")
	}
	run(t, true, "Examples:\n  joinery demo", "--help")
}

func TestCommonSlipsAreAnsweredWithWhatToType(t *testing.T) {
	server := launch(t, nil)
	server.SQL(wordCount)
	file := writeFile(t, filepath.Join(t.TempDir(), "words.csv"), "word\na\n")
	run(t, true, "joinery ", "--version")
	run(t, false, "joinery sql --help lists the flags", "sql", "-f", "views.sql")
	run(t, false, "--sql shop.sql", "serve", "shop.sql")
	run(t, false, "Name the table first", "post", file, "--url", server.URL)
	run(t, false, "Name the table first", "post", file, "words", "--url", server.URL)
	run(t, false, "-n (--last) needs an append-only view", "tail", "counts", "-n", "1", "--url", server.URL)
	run(t, false, "the columns are word, n", "tail", "counts", "--filter", "city=Oslo", "--url", server.URL)
}

func TestAJSONLogHasOnlyJSON(t *testing.T) {
	script := writeFile(t, filepath.Join(t.TempDir(), "words.sql"), wordCount)
	server := spawn(t, nil, "--log-format", "json", "--sql", script)
	server.awaitLog(`"msg":"ready"`)
	must(t, server.cmd.Process.Signal(syscall.SIGTERM))
	must(t, server.cmd.Wait())
	for line := range strings.Lines(server.log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("the log has %q", line)
		}
	}
}

func TestTheDemoFeedsItselfAndLeavesNothing(t *testing.T) {
	folder := t.TempDir()
	demo := spawn(t, []string{"TMPDIR=" + folder}, "demo", "--rate", "50")
	url := demo.awaitLog(`tail by_city --url (\S+)`)[1]
	spawn(t, nil, "tail", "by_city", "--url", url).awaitLog(`-U  city=\w+  total=[\d.]+\n\+U  city=`)
	if err := demo.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	err := demo.cmd.Wait()
	if left, _ := os.ReadDir(folder); err != nil || len(left) > 0 {
		t.Errorf("it ended with %v, and left %v", err, left)
	}
}

func TestSQLPrintsTablesAndPointsAtErrors(t *testing.T) {
	server := launch(t, nil, "--admin-token", "secret")
	sql := []string{"sql", "--url", server.URL, "--token", "secret"}
	pipe(t, "SELECT 1", false, sql[:3], "--token or $JOINERY_TOKEN")
	pipe(t, "\uFEFF"+wordCount, true, sql, "CREATE TABLE words\nCREATE VIEW counts\n")
	server.As("secret").Post("words", `{"word": "小明"} {"word": "\u001b[2J\u009b"}`).Is(200)
	pipe(t, "", true, append(sql, "-e", "SELECT 1 -- no semicolon", "-e", "SELECT * FROM counts ORDER BY word"),
		"| word          | n |\n+---------------+---+\n| \\x1b[2J\\u009b | 1 |\n| 小明          | 1 |\n")
	pipe(t, "SELECT * FROM counts", true, append(sql, "-o", "json"), `[2J\u009b","n":1}`+"\n")
	pipe(t, "ERASE FROM words WHERE word = '小明'", true, sql, "1 row\nview counts is rebuilt")
	pipe(t, "SELECT 1;\r\nSELECT\t'小明', nope FROM words", false, sql,
		"line 2, column 14: unknown column nope", "\n  SELECT '小明', nope FROM words\n                 ^\n")
}

func TestTailResumesAfterACutAndARestart(t *testing.T) {
	data := t.TempDir()
	server := launch(t, nil, "--data", data)
	server.SQL(wordCount)
	server.Post("words", `{"word": "a"}`).Is(200)
	relay := testservices.NewRelay(t, server.address())
	tail := spawn(t, []string{"JOINERY_URL=" + relay.Addr}, "tail", "counts")
	tail.awaitLog(`n=1`)
	relay.Cut()
	server.Post("words", `{"word": "a"}`).Is(200)
	relay.Restore()
	tail.awaitLog(`n=2`)

	server.kill()
	server = launch(t, nil, "--data", data, "--listen", server.address())
	server.Post("words", `{"word": "b c"}`).Is(200)
	tail.awaitLog(`b c`)
	server.SQL("DROP VIEW counts")
	tail.awaitLog(`there is no view or table named counts`)
	changes := strings.Join(regexp.MustCompile(`(?m)^[-+].*`).FindAllString(tail.log(), -1), "|")
	if want := `+I  word=a  n=1|-U  word=a  n=1|+U  word=a  n=2|+I  word="b c"  n=1`; changes != want {
		t.Errorf("got %s", changes)
	}
	spawn(t, nil, "tail", "words", "-n", "1", "-o", "json", "--url", server.URL).awaitLog(`^\{"seq":\d+,"reset":true}\n\{"seq":\d+,"op":"\+I","row":\{"word":"b c"}}\n$`)
}

func TestPostSendsAQuietPipeWithoutWaitingForItsEnd(t *testing.T) {
	server := launch(t, nil)
	server.SQL(wordCount)
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	input, err := os.OpenFile(fifo, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer input.Close()
	post := spawn(t, nil, "post", "words", fifo, "--url", server.URL)
	if _, err := input.WriteString("a\n"); err != nil {
		t.Fatal(err)
	}
	apitest.Eventually(t, "the word is counted", func() bool { return strings.Contains(server.Get("/v1/views/counts/rows").Body, `"n":1`) })
	if err := post.cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	post.awaitLog("interrupted\nTaken: 1 event, up to line 1")
}
