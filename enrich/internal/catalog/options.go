package catalog

import (
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/secret"
)

// An Option is stored as written, with the rights of the script that set it.
type Option struct {
	Key     string `json:"key"`
	Value   string `json:"value"`
	Trusted bool   `json:"trusted,omitempty"`
	Dir     string `json:"dir,omitempty"`
	// Literal marks a value that a monitor derived, in which ${ is just text.
	Literal bool `json:"literal,omitempty"`
}

type Options []Option

func (o Options) Get(key string) string {
	if i := slices.IndexFunc(o, func(opt Option) bool { return opt.Key == key }); i >= 0 {
		return o[i].Value
	}
	return ""
}

// With returns the options with some set by a script, which runs in dir and may be trusted.
func (o Options) With(trusted bool, dir string, written []sql.Option) Options {
	o = slices.Clone(o)
	for _, w := range written {
		set := Option{Key: w.Key, Value: w.Value, Trusted: trusted}
		if trusted {
			set.Dir = dir
		}
		if i := slices.IndexFunc(o, func(opt Option) bool { return opt.Key == w.Key }); i >= 0 {
			o[i] = set
		} else {
			o = append(o, set)
		}
	}
	return o
}

// WithValue returns the options with one set to literal text, under the rights that it had.
func (o Options) WithValue(key, value string) Options {
	o = slices.Clone(o)
	i := slices.IndexFunc(o, func(opt Option) bool { return opt.Key == key })
	if i < 0 {
		return append(o, Option{Key: key, Value: value, Literal: true})
	}
	o[i].Value, o[i].Literal = value, true
	return o
}

func (o Options) UseVariables() bool {
	return slices.ContainsFunc(o, func(opt Option) bool { return !opt.Literal && secret.Variable.MatchString(opt.Value) })
}

// SameIn reports whether two lists agree on the given keys.
func (o Options) SameIn(other Options, keys ...string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool { return o.Get(key) != other.Get(key) })
}

func (o Options) Clause() string {
	if len(o) == 0 {
		return ""
	}
	lines := make([]string, len(o))
	for i, opt := range o {
		lines[i] = sql.Quote(opt.Key) + " = " + sql.Quote(secret.Shown(opt.Key, opt.Value))
	}
	return " WITH (\n  " + strings.Join(lines, ",\n  ") + "\n)"
}
