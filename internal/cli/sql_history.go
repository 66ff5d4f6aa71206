package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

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
	return strings.Contains(statement, "password") || strings.Contains(statement, "private key") || strings.Contains(afterScheme, "@")
}
