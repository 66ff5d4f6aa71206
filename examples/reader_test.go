package examples_test

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	patience       = 30 * time.Second
	commandTimeout = 3 * time.Minute // go run may have to compile
)

// reader does what a person who follows one README would.
type reader struct {
	t         *testing.T
	dir       string
	env       []string
	terminals map[string]*terminal
}

type terminal struct {
	command        string
	cmd            *exec.Cmd
	keyboard       io.Writer
	stdout, stderr string // files
	seen           int
}

// newReader returns a reader in dir, with the servers that page uses.
func newReader(t *testing.T, dir, page string) *reader {
	r := &reader{t: t, dir: dir, env: environment(t, page), terminals: map[string]*terminal{}}
	setup, err := filepath.Abs("env.sh")
	r.must(err)
	r.env = append(r.env, "EXAMPLES_ENV="+setup)
	return r
}

func (r *reader) follow(blocks []block) {
	compared := false
	for i := 0; i < len(blocks); i++ {
		switch b := blocks[i]; {
		case (b.fence == "sh" || b.fence == "sh repeat") && i+1 < len(blocks) && blocks[i+1].fence == "text":
			i, compared = i+1, true
			r.expect(b, regexp.MustCompile(blocks[i].pattern()+"$"), blocks[i].text)
		case b.fence == "sh":
			r.expect(b, regexp.MustCompile(""), "success")
		case b.fence == "sql file" || b.fence == "csv file" || b.fence == "text file":
			r.must(os.WriteFile(filepath.Join(r.dir, b.name), []byte(b.text), 0o600))
		case b.fence == "sh terminal":
			r.interrupt(b.name)
			r.start(b)
		case b.fence == "text type" && r.terminals[b.name] != nil:
			_, err := io.WriteString(r.terminals[b.name].keyboard, b.text)
			r.must(err)
		case b.fence == "text from" && r.terminals[b.name] != nil:
			compared = true
			r.watch(r.terminals[b.name], b)
		default:
			r.t.Fatalf("this block cannot be followed: %+v", b)
		}
	}
	if !compared {
		r.t.Error("the README shows no output")
	}
	for name := range r.terminals {
		r.interrupt(name)
	}
}

func (r *reader) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// shell prepares commands in a process group of their own, as a terminal does.
func (r *reader) shell(ctx context.Context, commands string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "bash", "-e", "-o", "pipefail", "-c", "source \"$EXAMPLES_ENV\"\n"+commands)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = r.dir, r.env, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

func (r *reader) expect(commands block, output *regexp.Regexp, want string) {
	ctx, cancel := context.WithTimeout(r.t.Context(), commandTimeout)
	defer cancel()
	for deadline := time.Now().Add(patience); ; time.Sleep(200 * time.Millisecond) {
		got, err := r.shell(ctx, commands.text).CombinedOutput()
		if err == nil && output.MatchString(strings.TrimSuffix(string(got), "\n")+"\n") {
			return
		}
		if commands.fence != "sh repeat" || time.Now().After(deadline) {
			r.t.Fatalf("%sgave the error %v and:\n%s\nwant:\n%s", commands.text, err, got, want)
		}
	}
}

func (r *reader) start(b block) {
	folder := r.t.TempDir()
	term := &terminal{command: b.text, stdout: filepath.Join(folder, "out"), stderr: filepath.Join(folder, "err")}
	stdout, err := os.Create(term.stdout)
	r.must(err)
	defer stdout.Close()
	stderr, err := os.Create(term.stderr)
	r.must(err)
	defer stderr.Close()
	// The trap keeps the shell alive through Ctrl-C, so that it reports how the command ended.
	term.cmd = r.shell(r.t.Context(), "trap : INT\n"+b.text)
	term.cmd.Stdout, term.cmd.Stderr = stdout, stderr
	term.keyboard, err = term.cmd.StdinPipe()
	r.must(err)
	r.must(term.cmd.Start())
	r.terminals[b.name] = term
	r.t.Cleanup(func() {
		_ = term.cmd.Wait()
		if r.t.Failed() {
			r.t.Logf("%swrote to stderr:\n%s", b.text, readFile(r.t, term.stderr))
		}
	})
	if strings.HasPrefix(b.text, "joinery serve") {
		r.expect(block{fence: "sh repeat", text: "joinery health\n"}, regexp.MustCompile(""), "a server that is ready")
	}
}

func (r *reader) watch(term *terminal, want block) {
	lines := regexp.MustCompile(want.pattern())
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		got := readFile(r.t, term.stdout)[term.seen:]
		if match := lines.FindString(got); match != "" {
			term.seen += len(match)
			return
		}
		if strings.Count(got, "\n") >= strings.Count(want.text, "\n") || time.Now().After(deadline) {
			r.t.Fatalf("%sprinted:\n%s\nwant:\n%s", term.command, got, want.text)
		}
	}
}

// interrupt presses Ctrl-C, which Joinery must take as a normal end.
func (r *reader) interrupt(name string) {
	term := r.terminals[name]
	if term == nil {
		return
	}
	delete(r.terminals, name)
	_ = syscall.Kill(-term.cmd.Process.Pid, syscall.SIGINT) // a subscriber may have ended with its server
	defer time.AfterFunc(patience, func() { _ = term.cmd.Cancel() }).Stop()
	if err := term.cmd.Wait(); err != nil && strings.HasPrefix(strings.TrimPrefix(term.command, "./"), "joinery") {
		r.t.Errorf("%sended with %v", term.command, err)
	}
}
