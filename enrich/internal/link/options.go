package link

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/secret"
)

// Expand reads the environment, and notes which values are secret. A variable that is at fault stays as written.
func Expand(o catalog.Options) (values map[string]string, hidden secret.Set, failure error) {
	values = map[string]string{}
	for _, opt := range o {
		values[opt.Key] = opt.Value
		if opt.Literal {
			continue
		}
		var err error
		if values[opt.Key], err = hidden.Expand(opt.Key, opt.Value, opt.Trusted); err != nil {
			failure = OptionError(opt.Key, "%s", err)
		}
	}
	return values, hidden, failure
}

func digestOf(values map[string]string) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%q", values))
}

// HasNewValues reports whether a relation's variables now give other options than its link was opened with.
func HasNewValues(r *catalog.Relation) bool {
	if r.Link == nil || !r.Options.UseVariables() {
		return false
	}
	values, _, _ := Expand(r.Options) // a variable that is now at fault stays as written, and so differs
	return digestOf(values) != r.Link.ValuesDigest
}

func OptionError(key, format string, args ...any) error {
	return &connector.OptionError{Key: key, Detail: fmt.Sprintf("option '%s' ", key) + fmt.Sprintf(format, args...)}
}

// resolvePath applies the rights of the script that wrote a path.
func resolvePath(o catalog.Options, values map[string]string, filesDir, path string) (string, error) {
	var from []catalog.Option
	for _, opt := range o {
		if strings.Contains(values[opt.Key], path) {
			from = append(from, opt)
		}
	}
	if len(from) == 0 || slices.ContainsFunc(from, func(opt catalog.Option) bool { return !opt.Trusted }) {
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
