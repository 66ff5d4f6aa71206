package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"
	"github.com/tidwall/gjson"

	"github.com/joinery/joinery/api/client"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/row"
)

const (
	maxScriptBytes, maxResultBytes = 8 << 20, 256 << 20
	// excerptRunes is how much of a long line is shown on each side of an error.
	excerptRunes = 60
)

// SQL is the sql command.
type SQL struct {
	Remote
	Streams
	Scripts []string // from -e
	Output  string   // table or json
	History string   // the shell's file; empty for the default, or "none"

	server *connection
}

type sqlResult struct {
	Statement, Name string
	Columns         []struct{ Name, Type string }
	Rows            []json.RawMessage
	Warnings        []string
	File            string
	Plan            []client.Effect
}

// Run runs the scripts, or else standard input, or else a shell.
func (s SQL) Run(ctx context.Context) (err error) {
	if err := checkChoice("output", s.Output, "table", "json"); err != nil {
		return err
	}
	if s.server, err = s.connect(nil); err != nil {
		return err
	}
	switch {
	case len(s.Scripts) > 0:
		return s.execute(ctx, nil, joinScripts(s.Scripts), false)
	case isTerminal(s.In):
		return s.runShell(ctx)
	}
	text, err := openText(interruptible(ctx, s.In), &decode.Settings{Spell: format.AsOptions(nil)})
	if err != nil {
		return err
	}
	script, err := io.ReadAll(io.LimitReader(text, maxScriptBytes+1))
	if err != nil {
		return fmt.Errorf("cannot read the script: %w", err)
	}
	return s.execute(ctx, nil, string(script), false)
}

func joinScripts(scripts []string) string {
	joined := scripts[0]
	for _, script := range scripts[1:] {
		if _, rest := splitStatements(joined); rest != "" {
			joined += "\n;"
		}
		joined += "\n" + script
	}
	return joined
}

// execute runs a script after settings, which are SET statements of one line each, and prints its results.
func (s SQL) execute(ctx context.Context, settings []string, script string, inShell bool) error {
	if len(script) > maxScriptBytes {
		return fmt.Errorf("the script is over the limit of %d MiB; split it, or send rows with joinery post", maxScriptBytes>>20)
	} else if strings.TrimSpace(script) == "" {
		return errors.New("there is no SQL to run; give it with -e, or on standard input")
	}
	var reply struct{ Results []sqlResult }
	body := strings.Join(append(slices.Clip(settings), script), ";\n")
	if inShell {
		// The server warns of a SET at the end of a script. The shell keeps such a SET for later, so a RESET avoids the warning.
		body += "RESET"
	}
	response, err := s.server.RunSQLWithTextBody(ctx, body)
	err = s.server.readJSON(response, err, &reply, maxResultBytes)
	if problem, ok := errors.AsType[refused](err); ok && orZero(problem.Line) > len(settings) {
		return pointAt(script, *problem.Line-len(settings), max(orZero(problem.Column), 1), problem.Detail)
	} else if cut, ok := errors.AsType[*unanswered](err); ok && !cut.unsent() {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		return fmt.Errorf("%w; the script was applied whole or not at all", err)
	} else if err != nil {
		return err
	} else if reply.Results == nil {
		return errNotJoinery
	}
	if inShell {
		reply.Results = reply.Results[:max(len(reply.Results)-1, 0)]
	}
	for _, result := range reply.Results[min(len(settings), len(reply.Results)):] {
		if err := s.print(result); err != nil {
			return err
		}
	}
	return nil
}

// pointAt quotes a line of the script, with a caret under the character that column counts to.
func pointAt(script string, line, column int, detail string) error {
	message := fmt.Sprintf("line %d, column %d: %s", line, column, printable(detail))
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\t", " ").Replace(script), "\n")
	if line > len(lines) {
		return errors.New(message)
	}
	text := []rune(lines[line-1])
	at := min(column-1, len(text))
	before, after := string(text[:at]), string(text[at:])
	if at > excerptRunes {
		before = "..." + string(text[at-excerptRunes:at])
	}
	if len(text)-at > excerptRunes {
		after = string(text[at:at+excerptRunes]) + "..."
	}
	before = printable(before)
	return fmt.Errorf("%s\n  %s%s\n  %s^", message, before, printable(after), strings.Repeat(" ", uniseg.StringWidth(before)))
}

func (s SQL) print(result sqlResult) error {
	for _, warning := range result.Warnings {
		fmt.Fprintln(s.Err, "warning:", printable(warning))
	}
	var lines strings.Builder
	switch {
	case s.Output == "json":
		printPlan(s.Err, "", result.Plan)
		for _, object := range result.Rows {
			lines.WriteString(printableJSON(string(object)) + "\n")
		}
	case result.Columns == nil || result.Rows == nil:
		lines.WriteString(printable(strings.TrimSpace(result.Statement+" "+result.Name)) + "\n")
		printPlan(&lines, "  ", result.Plan)
	case len(result.Columns) == 1 && (strings.HasPrefix(result.Statement, "EXPLAIN") || strings.HasPrefix(result.Statement, "SHOW CREATE")):
		for _, object := range result.Rows {
			for line := range strings.Lines(gjson.GetBytes(object, "*").Str) {
				lines.WriteString(printable(strings.TrimRight(line, "\r\n")) + "\n")
			}
		}
	default:
		if err := drawResult(s.Out, result); err != nil {
			return err
		}
		printPlan(&lines, "", result.Plan)
	}
	_, err := io.WriteString(s.Out, lines.String())
	return err
}

func drawResult(out io.Writer, result sqlResult) error {
	columns, cells := make([]row.Column, len(result.Columns)), make([]string, len(result.Columns))
	for c, column := range result.Columns {
		columns[c] = row.Column{Name: column.Name, Type: typeNamed(column.Type)}
	}
	return drawTable(out, columns, len(result.Rows), func(r int) []string {
		c := 0 // by position, since two columns may have one name
		gjson.ParseBytes(result.Rows[r]).ForEach(func(_, value gjson.Result) bool {
			if c < len(cells) {
				cells[c] = cellText(value)
			}
			c++
			return true
		})
		return cells
	})
}

func cellText(value gjson.Result) string {
	switch value.Type {
	case gjson.Null:
		return "NULL"
	case gjson.String:
		return printable(value.Str)
	default:
		return printableJSON(value.Raw)
	}
}

// splitStatements returns the statements that a semicolon ends, and what follows them. Outside quotes,
// each comment and run of white space becomes one space, so rest is empty if nothing is unfinished.
func splitStatements(script string) (statements []string, rest string) {
	var current []byte
	space := func() {
		if len(current) > 0 && current[len(current)-1] != ' ' {
			current = append(current, ' ')
		}
	}
	for script != "" {
		size := 1
		switch c := script[0]; {
		case c == '\'' || c == '`':
			size = through(script, 1, script[:1])
			current = append(current, script[:size]...)
		case strings.HasPrefix(script, "--"), strings.HasPrefix(script, "//"):
			size = through(script, 2, "\n")
			space()
		case strings.HasPrefix(script, "/*"):
			size = through(script, 2, "*/")
			if comment := script[:size]; strings.HasPrefix(comment, "/*+") || !strings.HasSuffix(comment[2:], "*/") {
				current = append(current, comment...) // a hint, or still open
			}
			space()
		case c <= ' ' && unicode.IsSpace(rune(c)):
			space()
		case c == ';' && !inStatementSet(string(current)):
			if len(current) > 0 {
				statements, current = append(statements, strings.TrimSpace(string(current))), nil
			}
		default:
			current = append(current, c)
		}
		script = script[size:]
	}
	return statements, strings.TrimSpace(string(current))
}

// through returns the length of text up to and including the first closer after from, or else all of it.
func through(text string, from int, closer string) int {
	if at := strings.Index(text[from:], closer); at >= 0 {
		return from + at + len(closer)
	}
	return len(text)
}

// inStatementSet reports whether a semicolon after statement is one of those between BEGIN and END.
func inStatementSet(statement string) bool {
	statement = strings.ToUpper(statement)
	opened := strings.HasPrefix(statement, "EXECUTE STATEMENT SET") || strings.HasPrefix(statement, "BEGIN STATEMENT SET") ||
		strings.HasPrefix(statement, "EXPLAIN STATEMENT SET")
	return opened && strings.TrimSpace(statement[strings.LastIndex(statement, ";")+1:]) != "END"
}
