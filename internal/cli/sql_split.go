package cli

import (
	"strings"
	"unicode"
)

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
