// Package examples_test follows each example's README, the main one and the tutorial, one code block after another.
// A fence says what its block is:
//
//	sh                 commands that must succeed
//	sh repeat          the same, run again until they print what the next block says
//	text               all that the commands just before it print
//	sh terminal=NAME   a command that goes on running, after Ctrl-C for the one that was running there
//	text type=NAME     lines typed into that terminal
//	text from=NAME     the next lines on that terminal's standard output
//	sql file=NAME      a file to save; csv and text work too
package examples_test

import (
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/testservices"
)

var binaries string

func TestMain(m *testing.M) { os.Exit(buildAndRun(m)) }

func buildAndRun(m *testing.M) int {
	flag.Parse()
	if testing.Short() { // these tests need servers and clients
		return 0
	}
	var err error
	if binaries, err = os.MkdirTemp("", "joinery-examples"); err != nil {
		fmt.Println(err)
		return 1
	}
	defer os.RemoveAll(binaries)
	if output, err := exec.Command("go", "build", "-o", filepath.Join(binaries, "joinery"), "../cmd/server").CombinedOutput(); err != nil {
		fmt.Printf("go build: %v\n%s", err, output)
		return 1
	}
	for _, client := range []string{"curl", "nc", "kcat"} {
		if _, err := exec.LookPath(client); err != nil {
			fmt.Printf("%s is missing; run scripts/install-services clients\n", client)
			return 1
		}
	}
	defer testservices.StopAll()
	return m.Run()
}

func TestEveryExampleRunsAsItsREADMESays(t *testing.T) {
	index := readFile(t, "README.md")
	entries, err := os.ReadDir(".")
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if name := entry.Name(); entry.IsDir() {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				if !strings.Contains(index, "]("+name+")") {
					t.Error("the index does not list it")
				}
				readme := readFile(t, filepath.Join(name, "README.md"))
				newReader(t, workingCopy(t, name), readme).follow(codeBlocks(readme))
			})
		}
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// workingCopy returns a folder that the example may write to. A Go program stays in its module.
func workingCopy(t *testing.T, name string) string {
	if _, err := os.Stat(filepath.Join(name, "main.go")); err == nil {
		return name
	}
	root := t.TempDir()
	if err := os.CopyFS(root, os.DirFS(".")); err != nil {
		t.Fatal(err)
	}
	for _, part := range []string{"go.mod", "go.sum", "api", "internal"} { // what a program that imports api/client needs
		target, _ := filepath.Abs(filepath.Join("..", part))
		if err := os.Symlink(target, filepath.Join(root, part)); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(root, name)
}

// environment points the variables of env.sh at private servers, starting those that the README uses.
func environment(t *testing.T, readme string) []string {
	_, socketPort, _ := net.SplitHostPort(testservices.FreeAddr(t))
	env := append(slices.DeleteFunc(os.Environ(), func(s string) bool { return strings.HasPrefix(s, "JOINERY_") }),
		"PATH="+binaries+":"+os.Getenv("PATH"), "TMPDIR="+t.TempDir(), "no_proxy=127.0.0.1",
		"JOINERY_LISTEN="+testservices.FreeAddr(t), "REPLICA_LISTEN="+testservices.FreeAddr(t), "SOCKET_HOST=127.0.0.1", "SOCKET_PORT="+socketPort)
	if strings.Contains(readme, "$SHOP_URL") {
		db := testservices.MariaDB(t)
		host, port, _ := net.SplitHostPort(db.Addr)
		env = append(env, "SHOP_HOST="+host, "SHOP_PORT="+port, "SHOP_DATABASE="+db.Name,
			"SHOP_USER="+db.Reader.Username, "JOINERY_SECRET_DB="+db.Reader.Password,
			"SHOP_OWNER="+db.Writer.Username, "SHOP_OWNER_PASSWORD="+db.Writer.Password)
	}
	if strings.Contains(readme, "$REDIS_URL") {
		env = append(env, "REDIS_URL="+testservices.Redis(t).URL)
	}
	if strings.Contains(readme, "$KAFKA_BROKERS") {
		env = append(env, "KAFKA_BROKERS="+testservices.Kafka(t), "TOPIC_PREFIX="+testservices.Topic())
	}
	return env
}

type block struct{ fence, name, text string }

var fenced = regexp.MustCompile("(?ms)^```([^=\n]*)=?([^\n]*)\n(.*?)^```$")

func codeBlocks(readme string) (blocks []block) {
	for _, match := range fenced.FindAllStringSubmatch(readme, -1) {
		blocks = append(blocks, block{match[1], match[2], match[3]})
	}
	return blocks
}

// pattern matches output that starts with the block's lines, in which … is any text.
func (b block) pattern() string {
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(b.text), "…", ".*")
}
