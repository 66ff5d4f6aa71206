// Package secret expands ${NAME} and ${NAME:-default} in options, and keeps passwords out of replies and logs.
package secret

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

const (
	// PublicPrefix starts the only variables that SQL sent over HTTP may use.
	PublicPrefix = "JOINERY_SECRET_"
	masked       = "******"
	// Hiding every "a" would make errors unreadable, and would give such a secret away besides.
	shortestHidden = 4
)

var (
	secretName = regexp.MustCompile(`(?i)passw|pwd|secret|token|jaas|credential|keystore\.key`)
	// urlSecret finds a password inside a URL, before the host or as a parameter.
	urlSecret  = regexp.MustCompile(`(?i)://[^/:@]*:([^/]+)@|[?&;]\w*(?:password|pwd)=([^&;]+)`)
	quotedText = regexp.MustCompile(`"((?:[^"\\]|\\.)+)"`)
)

// Set lists text that must not reach a reply or a log. The zero value is an empty set.
type Set []string

// Expand replaces each variable in an option's value, and adds the value's secrets to the set.
// A variable that is at fault stays as written. The error's text follows the words "option 'KEY' ".
func (s *Set) Expand(key, written string, trusted bool) (value string, err error) {
	value, err = s.substitute(written, trusted)
	if secretName.MatchString(key) {
		s.add(value)
		for _, quoted := range quotedText.FindAllStringSubmatch(value, -1) { // the account in a JAAS line
			s.add(quoted[1])
		}
	}
	for _, found := range urlSecret.FindAllStringSubmatch(value, -1) {
		s.add(found[1] + found[2])
	}
	return value, err
}

func (s *Set) add(secret string) {
	// A Java stack trace is reported with its white space collapsed.
	for _, form := range []string{secret, strings.Join(strings.Fields(secret), " ")} {
		if len(form) >= shortestHidden && !slices.Contains(*s, form) {
			*s = append(*s, form)
		}
	}
	// The longest is hidden first, so that no part of it is left when it contains another.
	slices.SortStableFunc(*s, func(a, b string) int { return len(b) - len(a) })
}

// Hide masks each secret in text.
func (s Set) Hide(text string) string {
	for _, secret := range s {
		text = strings.ReplaceAll(text, secret, masked)
	}
	return text
}

// HideError returns an error that has only the masked text of err, or nil for nil.
func (s Set) HideError(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(s.Hide(err.Error()))
}

// FoundIn reports whether text holds a secret.
func (s Set) FoundIn(text string) bool { return s.Hide(text) != text }

// Shown returns an option's unexpanded value with its passwords masked. A variable's name gives nothing away, so it stays.
func Shown(key, written string) string {
	// text is written without the syntax of its variables, and has the same offsets.
	text, isSecret := []byte(written), make([]bool, len(written))
	mark := func(from, to int) {
		for i := from; i < to; i++ {
			isSecret[i] = true
		}
	}
	literal := len(written)
	for _, ref := range references(written) {
		literal -= ref.end - ref.start
	}
	if secretName.MatchString(key) && literal > 0 {
		return masked
	}
	for _, at := range Variable.FindAllStringIndex(written, -1) {
		if ref, closed := referenceAt(written, at[0]); closed {
			clear(text[at[0]:at[1]])
			text[ref.end-1] = 0
			if secretName.MatchString(key) || secretName.MatchString(ref.name) {
				mark(ref.start, ref.end)
			}
		}
	}
	for _, at := range urlSecret.FindAllSubmatchIndex(text, -1) {
		mark(at[2], at[3])
		mark(at[4], at[5])
	}
	var shown strings.Builder
	hides := func(i int) bool { return i >= 0 && isSecret[i] && text[i] != 0 }
	for i := range len(written) {
		if !hides(i) {
			shown.WriteByte(written[i])
		} else if !hides(i - 1) {
			shown.WriteString(masked)
		}
	}
	return shown.String()
}
