package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// onTerminal starts the binary on a pseudo-terminal, and returns its keyboard. The screen is the log.
func onTerminal(t *testing.T, args ...string) (*process, io.Writer) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	check(err)
	fd := int(keyboard.Fd())
	check(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	check(unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 200}))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	check(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	check(err)
	defer terminal.Close()

	p := &process{cmd: command(t, []string{"TERM=xterm"}, args...), logPath: filepath.Join(t.TempDir(), "screen")}
	p.T, p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = t, terminal, terminal, terminal
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	screen, err := os.Create(p.logPath)
	check(err)
	check(p.cmd.Start())
	go func() { _, _ = io.Copy(screen, keyboard) }()
	t.Cleanup(func() {
		p.kill()
		if t.Failed() {
			t.Logf("the screen: %q", p.log())
		}
		keyboard.Close()
		screen.Close()
	})
	return p, keyboard
}

func TestTheShellKeepsSettingsAndHistory(t *testing.T) {
	server := launch(t, nil)
	history := filepath.Join(t.TempDir(), "history")
	args := []string{"sql", "--url", server.URL, "--history", history}
	shell, keyboard := onTerminal(t, args...)
	enter := func(keys, want string) {
		t.Helper()
		fmt.Fprint(keyboard, keys)
		shell.awaitLog(`(?s)` + want + `.*> $`)
	}
	enter("", "joinery")
	enter("SELECT oops\r", `oops.*-`)
	enter("\x03", `\^C`)
	enter("SET 'table.exec.state.ttl' = '1 d';\r", `\nSET\r`)
	enter("SELECT 'password',\r\tnope;\r", `line 2, column 2: unknown column nope`)
	enter(strings.ReplaceAll(wordCount, "\n", "\r")+"\r", `\nCREATE VIEW counts\r`)
	enter("SET;\r", `ttl = 24h`)
	enter("RESET;\rSET;\r", `ttl = 0s`)
	enter("SELECT 6 * -- c;\r7;\r", `\| +42 \|`)
	fmt.Fprint(keyboard, "\x04")
	if err := shell.cmd.Wait(); err != nil || strings.Contains(shell.log(), "warning") {
		t.Fatalf("got %v, or a warning", err)
	}
	if saved, _ := os.ReadFile(history); strings.Contains(string(saved), "password") || !strings.HasSuffix(string(saved), "\nSELECT 6 * 7;\n") {
		t.Errorf("the history is %q", saved)
	}
	shell, keyboard = onTerminal(t, args...)
	enter("", "joinery")
	enter("\x1b[A\r", `\| +42 \|`)
}

func TestPostDrawsAndErasesItsBarOnATerminal(t *testing.T) {
	server := launch(t, nil)
	server.SQL(wordCount)
	post, _ := onTerminal(t, "post", "words", writeFile(t, filepath.Join(t.TempDir(), "words.txt"), "a\nb\n"), "--url", server.URL)
	post.awaitLog(`\[=+\] 100%  2 events .*\r\x1b\[Kposted 2 events to words`)
}
