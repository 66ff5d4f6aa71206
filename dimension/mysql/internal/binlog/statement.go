package binlog

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Statement is SQL that was logged as text. It is searched and not parsed, which errs towards finding a name.
type Statement struct {
	database, text string
	inTransaction  bool
}

func newStatement(database, text []byte) *Statement {
	return &Statement{database: strings.ToLower(string(database)), text: strings.ToLower(string(text))}
}

// StartsWith takes prefixes in lower case.
func (s *Statement) StartsWith(prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s.text, prefix) })
}

// WritesRows reports whether the statement stands in place of its rows. Through a view, a trigger, a function or a
// foreign key, those may be of any table.
func (s *Statement) WritesRows() bool {
	if s.has("create") && s.has("table") && s.has("select") {
		return true
	}
	return s.inTransaction && !s.StartsWith("create", "drop") && !housekeeping.MatchString(s.text)
}

// housekeeping matches the writes to its own tables that Amazon RDS logs as statements every few minutes.
var housekeeping = regexp.MustCompile(`^(set statement \S+ for )?(insert into|delete from) mysql\.rds_`)

// DropsDatabase reports whether the statement may remove tables without naming them.
func (s *Statement) DropsDatabase() bool {
	return (s.has("drop") || s.has("replace")) && (s.has("database") || s.has("schema"))
}

// xid returns what follows the two words that start an XA statement.
func (s *Statement) xid() string {
	words := strings.SplitN(s.text, " ", 3)
	return words[len(words)-1]
}

// Reaches reports whether the statement ran in a database, or names it.
func (s *Statement) Reaches(database string) bool {
	return s.database == strings.ToLower(database) || s.Names(database)
}

// Names reports whether name is in the statement other than as part of a longer word, in any letter case.
func (s *Statement) Names(name string) bool {
	name = strings.ToLower(name)
	if utf8.RuneCountInString(name) < len(name) && strings.ContainsRune(s.text, utf8.RuneError) {
		return true // the text is in the client's character set, which spells the name in some other way
	}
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

// Words returns, in lower case, all that could be a name: each word, and each text between backticks.
func (s *Statement) Words() []string {
	words := strings.FieldsFunc(s.text, func(r rune) bool { return r < 0x80 && !inWord(r) })
	return append(words, strings.Split(s.text, "`")...)
}

func inWord(r rune) bool { return r >= 'a' && r <= 'z' || r >= '0' && r <= '9' || r == '_' || r == '$' }
