package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/peterh/liner"
)

const (
	firstPrompt, nextPrompt = "joinery> ", "      -> "
	shellHelp               = `End a statement with ; to run it. It may span lines.
  SHOW TABLES;  SHOW VIEWS;  DESCRIBE name;  SELECT * FROM name LIMIT 10;
Up and Down go through the history, and Ctrl-R searches it. A SET holds until a RESET.
Ctrl-C drops what you have typed, or stops waiting for a statement. Ctrl-D or quit leaves.
`
)

type shell struct {
	SQL
	prompt  func(string) (string, error)
	history *history
	// settings are the SET statements so far. The server keeps them for one script, so each gets them again.
	settings []string
}

func (s SQL) runShell(ctx context.Context) error {
	reply, err := s.server.ListTables(ctx)
	if err != nil {
		return s.server.explain(err)
	}
	reply.Body.Close()
	fmt.Fprintf(s.Err, "Connected to %s. End a statement with ; or type help.\n", s.server.base.Host)

	// Here Ctrl-C ends a statement, and not the program.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)
	ctx, stop := signal.NotifyContext(context.WithoutCancel(ctx), syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	sh := shell{SQL: s, prompt: plainPrompt(s.In, s.Err), history: openHistory(s.History, s.Err)}
	if isTerminal(s.Out) && liner.TerminalSupported() {
		editor := liner.NewLiner()
		defer editor.Close()
		editor.SetCtrlCAborts(true)
		editor.SetMultiLineMode(true)
		// The editor would drop a pasted tab, and so join two words.
		editor.SetWordCompleter(func(line string, at int) (string, []string, string) {
			return string([]rune(line)[:at]), []string{" "}, string([]rune(line)[at:])
		})
		sh.history.attach(editor.AppendHistory)
		sh.prompt = editor.Prompt
	}
	ended := make(chan error, 1)
	go func() { ended <- sh.loop(ctx) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return nil
	}
}

// plainPrompt leaves editing to the terminal, for when the results go to a file.
func plainPrompt(in io.Reader, out io.Writer) func(string) (string, error) {
	lines := bufio.NewReader(in)
	return func(prompt string) (string, error) {
		fmt.Fprint(out, prompt)
		line, err := lines.ReadString('\n')
		return strings.TrimSuffix(line, "\n"), err
	}
}

func (sh *shell) loop(ctx context.Context) error {
	for script := ""; ; {
		prompt := nextPrompt
		if script == "" {
			prompt = firstPrompt
		}
		line, err := sh.prompt(prompt)
		switch {
		case errors.Is(err, liner.ErrPromptAborted):
			script = ""
			continue
		case errors.Is(err, io.EOF) && script != "":
			return errors.New("\nthe last statement was not run, since no ; ended it")
		case errors.Is(err, io.EOF):
			fmt.Fprintln(sh.Err)
			return nil
		case err != nil:
			return err
		}
		if word := strings.ToLower(strings.Trim(line, " \t;")); script == "" {
			switch word {
			case "quit", "exit", `\q`:
				return nil
			case "help", "?", `\?`, `\h`:
				fmt.Fprint(sh.Err, shellHelp)
				continue
			}
		}
		script += line + "\n"
		if statements, rest := splitStatements(script); rest == "" || len(script) > maxScriptBytes {
			if len(statements) > 0 || rest != "" {
				sh.submit(ctx, script, statements)
			}
			script = ""
		}
	}
}

func (sh *shell) submit(ctx context.Context, script string, statements []string) {
	sh.history.add(strings.Join(statements, "; ") + ";")
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	if err := sh.execute(ctx, sh.settings, script, true); err != nil {
		fmt.Fprintln(sh.Err, err)
		return
	}
	for _, statement := range statements {
		verb, key := settingOf(statement)
		if verb == "" {
			continue
		}
		sh.settings = slices.DeleteFunc(sh.settings, func(old string) bool {
			_, oldKey := settingOf(old)
			return key == "" || key == oldKey
		})
		if verb == "SET" {
			sh.settings = append(sh.settings, strings.ReplaceAll(statement, "\n", " "))
		}
	}
}

// settingOf returns SET or RESET for a statement that changes settings, and its key, which is "" for all of them.
func settingOf(statement string) (verb, key string) {
	left, _, assigns := strings.Cut(statement, "=")
	verb, key, _ = strings.Cut(strings.ReplaceAll(left, "'", " "), " ")
	verb = strings.ToUpper(verb)
	if verb == "RESET" || verb == "SET" && assigns {
		return verb, strings.TrimSpace(key)
	}
	return "", ""
}

const maxHistoryEntries, maxHistoryEntryBytes = 1000, 16 << 10

// history keeps the shell's statements, one a line, in a file that several shells may append to.
type history struct {
	path     string // empty if none is kept
	warnings io.Writer
	recall   func(string)
}

func openHistory(path string, warnings io.Writer) *history {
	if home, err := os.UserHomeDir(); path == "" && err == nil {
		path = filepath.Join(home, ".joinery_history")
	} else if path == "none" {
		path = ""
	}
	return &history{path: path, warnings: warnings, recall: func(string) {}}
}

// attach hands recall the saved statements, and from now on each new one.
func (h *history) attach(recall func(string)) {
	h.recall = recall
	text, _ := os.ReadFile(h.path) // there may be none yet
	entries := slices.Collect(strings.Lines(string(text)))
	if len(entries) > maxHistoryEntries {
		entries = entries[len(entries)-maxHistoryEntries:]
		h.check(os.WriteFile(h.path, []byte(strings.Join(entries, "")), 0o600))
	}
	for _, entry := range entries {
		recall(printable(strings.TrimSuffix(entry, "\n")))
	}
}

func (h *history) add(statement string) {
	if printable(statement) != statement || len(statement) > maxHistoryEntryBytes {
		return
	}
	h.recall(statement)
	if h.path == "" || mayHoldSecret(statement) {
		return
	}
	file, err := os.OpenFile(h.path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err == nil {
		_, err = file.WriteString(statement + "\n")
		err = errors.Join(err, file.Close())
	}
	h.check(err)
}

func (h *history) check(err error) {
	if err != nil {
		fmt.Fprintln(h.warnings, "warning: the history is not saved:", printable(err.Error()))
		h.path = ""
	}
}

func mayHoldSecret(statement string) bool {
	statement = strings.ToLower(statement)
	_, afterScheme, _ := strings.Cut(statement, "://")
	return slices.Contains(strings.Fields(statement), "erase") || strings.Contains(statement, "password") || strings.Contains(statement, "private key") || strings.Contains(afterScheme, "@")
}
