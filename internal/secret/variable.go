package secret

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
)

const (
	// fileSuffix makes the name of a variable that holds the path of a file with the value, as in Docker's images.
	fileSuffix   = "_FILE"
	maxFileBytes = 1 << 20
	// maxNesting bounds the variables within one another's defaults.
	maxNesting = 8
)

// Variable matches the start of each ${NAME} and ${NAME:-default}, even within a default, and captures the name.
var Variable = regexp.MustCompile(`\$\{([A-Za-z_][A-Za-z0-9_]*)(?:\}|:-)`)

// A reference is one use of a variable, at [start, end) of its text.
type reference struct {
	start, end int
	name       string
	fallback   string
	hasDefault bool
}

// referenceAt reads the reference that Variable matches at start, unless it is not closed or is nested too deeply.
func referenceAt(text string, start int) (ref reference, closed bool) {
	depth := 0
	for i := start + 1; i < len(text) && depth <= maxNesting; i++ {
		switch text[i] {
		case '{':
			depth++
		case '}':
			depth--
		}
		if depth == 0 {
			ref = reference{start: start, end: i + 1}
			ref.name, ref.fallback, ref.hasDefault = strings.Cut(text[start+2:i], ":-")
			return ref, true
		}
	}
	return ref, false
}

// references lists those that are not within another's default, as far as the first that is not closed.
func references(text string) (refs []reference) {
	for from := 0; ; {
		at := Variable.FindStringIndex(text[from:])
		if at == nil {
			return refs
		}
		ref, closed := referenceAt(text, from+at[0])
		if !closed {
			return refs
		}
		refs, from = append(refs, ref), ref.end
	}
}

// Private returns the first variable in a value that SQL sent over HTTP may not use, or "".
func Private(written string) string {
	for _, found := range Variable.FindAllStringSubmatch(written, -1) {
		if !strings.HasPrefix(found[1], PublicPrefix) {
			return found[1]
		}
	}
	return ""
}

func (s *Set) substitute(written string, trusted bool) (string, error) {
	return replace(written, func(ref reference) (string, error) { return s.resolve(ref, trusted) })
}

// replace gives each variable the text that resolve has for it. One that is at fault stays as written.
func replace(written string, resolve func(reference) (string, error)) (value string, failure error) {
	var expanded strings.Builder
	from := 0
	for _, ref := range references(written) {
		text, err := resolve(ref)
		if err != nil {
			text, failure = written[ref.start:ref.end], err
		}
		expanded.WriteString(written[from:ref.start] + text)
		from = ref.end
	}
	if open := Variable.FindStringSubmatch(written[from:]); open != nil {
		failure = fmt.Errorf("gives ${%s} a default with no closing }, or with more than %d levels of braces", open[1], maxNesting)
	}
	return expanded.String() + written[from:], failure
}

// resolve takes the default if the variable is unset or empty, as a shell does. No error quotes a default, which may be a password.
func (s *Set) resolve(ref reference, trusted bool) (string, error) {
	// A default is checked even if it is not needed, so that the answer says nothing about the environment.
	if name := Private("${" + ref.name + "}" + ref.fallback); !trusted && name != "" {
		return "", fmt.Errorf("uses ${%s}, but SQL sent over HTTP may use only variables that start with %s", name, PublicPrefix)
	}
	text, isSet, err := lookup(ref.name)
	switch {
	case err != nil:
	case text == "" && ref.hasDefault:
		text, err = s.substitute(ref.fallback, trusted)
	case !isSet:
		err = fmt.Errorf("uses ${%s}, which is not set in the server's environment", ref.name)
	}
	if err == nil && secretName.MatchString(ref.name) {
		s.add(text)
	}
	return text, err
}

// lookup reads a variable or, if that is unset or empty, the file that NAME_FILE names.
func lookup(name string) (text string, isSet bool, err error) {
	text, isSet = os.LookupEnv(name)
	path := os.Getenv(name + fileSuffix)
	if text != "" || path == "" {
		return text, isSet, nil
	}
	if text, err = ReadFile(path); err != nil {
		return "", false, fmt.Errorf("uses ${%s}, but the file that %s names cannot be read: %w", name, name+fileSuffix, err)
	}
	return text, true, nil
}

// ReadFile returns the secret in a file, without the line break that ends it. An error does not quote the path,
// in case the secret itself was given in its place.
func ReadFile(path string) (string, error) {
	file, err := os.Open(path)
	var content []byte
	if err == nil {
		defer file.Close()
		content, err = io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	}
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		return "", failure.Err
	}
	if len(content) > maxFileBytes {
		return "", fmt.Errorf("it has more than %d bytes", maxFileBytes)
	}
	return strings.TrimRight(string(content), "\r\n"), err
}
