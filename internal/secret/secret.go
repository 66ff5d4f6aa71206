// Package secret expands ${NAME} in options, and keeps passwords out of replies and logs.
package secret

import (
	"errors"
	"fmt"
	"os"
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
	// Variable matches a ${NAME}, and captures the name.
	Variable   = regexp.MustCompile(`\$\{([A-Za-z_][A-Za-z0-9_]*)\}`)
	secretName = regexp.MustCompile(`(?i)passw|pwd|secret|token|jaas|credential|keystore\.key`)
	// urlSecret finds a password inside a URL, before the host or as a parameter.
	urlSecret  = regexp.MustCompile(`(?i)://[^/:@]*:([^/]+)@|[?&;]\w*(?:password|pwd)=([^&;]+)`)
	quotedText = regexp.MustCompile(`"((?:[^"\\]|\\.)+)"`)
)

// Set lists text that must not reach a reply or a log. The zero value is an empty set.
type Set []string

// Expand replaces each ${NAME} in an option's value from the environment, and adds the value's secrets to the set.
// A variable that is at fault stays as written. The error's text follows the words "option 'KEY' ".
func (s *Set) Expand(key, written string, trusted bool) (value string, err error) {
	value = Variable.ReplaceAllStringFunc(written, func(reference string) string {
		name := reference[2 : len(reference)-1]
		text, isSet := os.LookupEnv(name)
		switch {
		case !trusted && !strings.HasPrefix(name, PublicPrefix):
			err = fmt.Errorf("uses %s, but SQL sent over HTTP may use only variables that start with %s", reference, PublicPrefix)
			return reference
		case !isSet:
			err = fmt.Errorf("uses %s, which is not set in the server's environment", reference)
			return reference
		case secretName.MatchString(name):
			s.add(text)
		}
		return text
	})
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

// Shown returns an option's unexpanded value with its passwords masked. A ${NAME} gives nothing away, so it stays.
func Shown(key, written string) string {
	isReference := func(text string) bool { return Variable.ReplaceAllString(text, "") == "" }
	if secretName.MatchString(key) && !isReference(written) {
		return masked
	}
	return urlSecret.ReplaceAllStringFunc(written, func(found string) string {
		parts := urlSecret.FindStringSubmatch(found)
		if secret := parts[1] + parts[2]; !isReference(secret) {
			at := strings.LastIndex(found, secret)
			return found[:at] + masked + found[at+len(secret):]
		}
		return found
	})
}
