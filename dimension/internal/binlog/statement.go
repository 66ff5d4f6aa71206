package binlog

import (
	"iter"
	"slices"
	"strings"
)

// Statement is SQL that was logged as text. It is searched and not parsed, which errs towards finding a name.
type Statement struct{ database, text string }

func newStatement(database, text []byte) *Statement {
	return &Statement{strings.ToLower(string(database)), strings.ToLower(string(text))}
}

// StartsWith takes prefixes in lower case.
func (s *Statement) StartsWith(prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s.text, prefix) })
}

// Reaches reports whether the statement ran in a database, or names it.
func (s *Statement) Reaches(database string) bool {
	return s.database == strings.ToLower(database) || s.Names(database)
}

// Names reports whether name is in the statement other than as part of a longer word, in any letter case.
func (s *Statement) Names(name string) bool {
	name = strings.ToLower(name)
	return s.has(name) || strings.ContainsAny(name, "`\"") &&
		(s.has(strings.ReplaceAll(name, "`", "``")) || s.has(strings.ReplaceAll(name, `"`, `""`)))
}

func (s *Statement) has(name string) bool {
	for from := 0; from < len(s.text); {
		at := strings.Index(s.text[from:], name)
		if at < 0 {
			break
		}
		start, end := from+at, from+at+len(name)
		if (start == 0 || !inWord(rune(s.text[start-1]))) && (end == len(s.text) || !inWord(rune(s.text[end]))) {
			return true
		}
		from = start + 1
	}
	return false
}

// Words yields, in lower case, all that could be a name: each word, and each text between backticks.
func (s *Statement) Words() iter.Seq[string] {
	words := strings.FieldsFunc(s.text, func(r rune) bool { return r < 0x80 && !inWord(r) })
	return slices.Values(append(words, strings.Split(s.text, "`")...))
}

func inWord(r rune) bool { return r >= 'a' && r <= 'z' || r >= '0' && r <= '9' || r == '_' || r == '$' }
