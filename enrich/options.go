package enrich

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// An option is stored as written, with the rights of the script that set it.
type option struct {
	Key     string `json:"key"`
	Value   string `json:"value"`
	Trusted bool   `json:"trusted,omitempty"`
	Dir     string `json:"dir,omitempty"`
	// Literal marks a value that a monitor derived, in which ${ is just text.
	Literal bool `json:"literal,omitempty"`
}

type options []option

const secretPrefix = "JOINERY_SECRET_"

var (
	variable   = regexp.MustCompile(`\$\{([A-Za-z_][A-Za-z0-9_]*)\}`)
	secretName = regexp.MustCompile(`(?i)passw|pwd|secret|token|jaas|credential|keystore\.key`)
	// urlSecret finds a password inside a URL, before the host or as a parameter.
	urlSecret = regexp.MustCompile(`(?i)://[^/:@]*:([^/]+)@|[?&;]\w*(?:password|pwd)=([^&;]+)`)
)

func (o options) get(key string) string {
	if i := slices.IndexFunc(o, func(opt option) bool { return opt.Key == key }); i >= 0 {
		return o[i].Value
	}
	return ""
}

// with returns the options with some set by a script.
func (o options) with(script Script, written []sql.Option) options {
	o = slices.Clone(o)
	for _, w := range written {
		set := option{Key: w.Key, Value: w.Value, Trusted: script.Trusted}
		if script.Trusted {
			set.Dir = script.Dir
		}
		if i := slices.IndexFunc(o, func(opt option) bool { return opt.Key == w.Key }); i >= 0 {
			o[i] = set
		} else {
			o = append(o, set)
		}
	}
	return o
}

// withValue returns the options with one set to literal text, under the rights that it had.
func (o options) withValue(key, value string) options {
	o = slices.Clone(o)
	i := slices.IndexFunc(o, func(opt option) bool { return opt.Key == key })
	if i < 0 {
		return append(o, option{Key: key, Value: value, Literal: true})
	}
	o[i].Value, o[i].Literal = value, true
	return o
}

func (o options) useVariables() bool {
	return slices.ContainsFunc(o, func(opt option) bool { return !opt.Literal && variable.MatchString(opt.Value) })
}

// sameIn reports whether two lists agree on the given keys.
func (o options) sameIn(other options, keys ...string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool { return o.get(key) != other.get(key) })
}

// secrets lists text that must not reach a reply or a log.
type secrets []string

// expand reads the environment, and notes which values are secret. A variable that is at fault stays as written.
func (o options) expand() (map[string]string, secrets, error) {
	values, hidden := map[string]string{}, secrets{}
	var failure error
	for _, opt := range o {
		values[opt.Key] = opt.Value
		if opt.Literal {
			continue
		}
		values[opt.Key] = variable.ReplaceAllStringFunc(opt.Value, func(reference string) string {
			name := reference[2 : len(reference)-1]
			value, isSet := os.LookupEnv(name)
			switch {
			case !opt.Trusted && !strings.HasPrefix(name, secretPrefix):
				failure = optionError(opt.Key, "uses ${%s}, but SQL sent over HTTP may use only variables that start with %s", name, secretPrefix)
				return reference
			case !isSet:
				failure = optionError(opt.Key, "uses ${%s}, which is not set in the server's environment", name)
				return reference
			case secretName.MatchString(name):
				hidden = append(hidden, value)
			}
			return value
		})
		if secretName.MatchString(opt.Key) {
			hidden = append(hidden, values[opt.Key])
		}
		for _, found := range urlSecret.FindAllStringSubmatch(values[opt.Key], -1) {
			hidden = append(hidden, found[1]+found[2])
		}
	}
	// Hiding every "a" would make errors unreadable, and would give such a secret away besides.
	hidden = slices.DeleteFunc(hidden, func(secret string) bool { return len(secret) < 4 })
	return values, hidden, failure
}

func optionError(key, format string, args ...any) error {
	return &connector.OptionError{Key: key, Detail: fmt.Sprintf("option '%s' ", key) + fmt.Sprintf(format, args...)}
}

const masked = "******"

func (s secrets) hide(text string) string {
	for _, secret := range s {
		text = strings.ReplaceAll(text, secret, masked)
	}
	return text
}

func (s secrets) foundIn(text string) bool { return s.hide(text) != text }

// problem turns a connector's error into one that is safe to show.
func (s secrets) problem(err error, code problem.Code) *problem.Error {
	safe := *problem.From(err, code)
	safe.Detail = s.hide(safe.Detail)
	return &safe
}

// shown returns an option's value for SHOW CREATE. A reference to a variable gives nothing away.
func (opt option) shown() string {
	isReference := func(text string) bool { return variable.ReplaceAllString(text, "") == "" }
	if secretName.MatchString(opt.Key) && !isReference(opt.Value) {
		return masked
	}
	return urlSecret.ReplaceAllStringFunc(opt.Value, func(found string) string {
		parts := urlSecret.FindStringSubmatch(found)
		if secret := parts[1] + parts[2]; !isReference(secret) {
			at := strings.LastIndex(found, secret)
			return found[:at] + masked + found[at+len(secret):]
		}
		return found
	})
}

// resolvePath applies the rights of the script that wrote a path.
func (o options) resolvePath(values map[string]string, filesDir, path string) (string, error) {
	var from []option
	for _, opt := range o {
		if strings.Contains(values[opt.Key], path) {
			from = append(from, opt)
		}
	}
	if len(from) == 0 || slices.ContainsFunc(from, func(opt option) bool { return !opt.Trusted }) {
		return confine(filesDir, path)
	}
	if filepath.IsAbs(path) {
		return path, nil
	}
	return filepath.Join(from[0].Dir, path), nil
}

// confine resolves a path, links included, and refuses one that leaves root.
func confine(root, path string) (string, error) {
	if root == "" {
		return "", problem.New(problem.BadSQL, "SQL sent over HTTP can name the file %s only if the server is started with --files DIR", path)
	}
	root, err := filepath.Abs(root)
	if err != nil {
		return "", err
	}
	full := path
	if !filepath.IsAbs(path) {
		full = filepath.Join(root, path)
	}
	realRoot, err := filepath.EvalSymlinks(root)
	if err != nil {
		return "", problem.New(problem.BadSQL, "the --files folder cannot be opened")
	}
	resolved, err := resolveExisting(filepath.Clean(full))
	if inside, relErr := filepath.Rel(realRoot, resolved); err != nil || relErr != nil || !filepath.IsLocal(inside) {
		return "", problem.New(problem.BadSQL, "the file %s is outside the --files folder, which is all that SQL sent over HTTP may use", path)
	}
	return resolved, nil
}

// resolveExisting follows the links in a path whose last parts may not exist yet.
func resolveExisting(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	// A plain file in a folder's place is left for whoever opens the path to report.
	_, absent := os.Lstat(path)
	if (errors.Is(absent, fs.ErrNotExist) || errors.Is(absent, syscall.ENOTDIR)) && filepath.Dir(path) != path {
		resolved, err = resolveExisting(filepath.Dir(path))
		return filepath.Join(resolved, filepath.Base(path)), err
	}
	return resolved, err
}
