package pipetest

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/joinery/joinery/internal/format/registry"
	"github.com/joinery/joinery/internal/secret"
)

// variables fills in a script's ${NAME}s from the test alone, so that it passes or fails alike on every machine.
type variables struct {
	values map[string]string

	mu sync.Mutex
	// unset lists those whose absence could change a result.
	unset []string
}

// substitute gives an option with an unset variable a value that its connector accepts. Where no value would be
// neutral, as with a duration, it leaves the option out, so that its default holds.
func (v *variables) substitute(written map[string]string) (map[string]string, error) {
	options, unset := map[string]string{}, map[string][]string{}
	for key, text := range written {
		value, err := secret.Fill(text, v.values, func(name string) string {
			unset[key] = append(unset[key], name)
			return name
		})
		if err != nil {
			return options, fmt.Errorf("option '%s' %w", key, err)
		}
		options[key] = value
	}
	for _, key := range slices.Sorted(maps.Keys(unset)) {
		options[key] = standIn(key, options)
		if options[key] == "" {
			delete(options, key)
		}
		if options[key] == "" || mayMatter.MatchString(key) {
			v.noteUnset(unset[key])
		}
	}
	return options, nil
}

// mayMatter matches the options and settings whose stand-ins could change a result.
var mayMatter = regexp.MustCompile(`^(connector|path|.*format|table\..*)$`)

// isName matches the options whose values may be any word, such as a variable's own name.
var isName = regexp.MustCompile(`^(connector|hostname|username|password|query|tables|topic|topic-pattern|key-prefix|print-identifier|.*-name|` +
	`properties\.(group\.id|client\.id|ssl\..*\.(location|certificates|chain|key)))$`)

// standIn returns the value for an option in which each unset variable has been replaced by its name, or "" for none.
func standIn(key string, options map[string]string) string {
	has := func(prefix string) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(options)), func(other string) bool { return strings.HasPrefix(other, prefix) })
	}
	switch value := options[key]; key {
	case "url":
		scheme, _, isWritten := strings.Cut(value, "://")
		if !isWritten {
			scheme = "jdbc:mysql"
		}
		if options["connector"] == "redis" {
			return "redis://unset.invalid"
		}
		return scheme + "://unset.invalid/unset?user=unset"
	case "path":
		if registry.ByExtension(value) == nil && !has("format") {
			return value + ".csv"
		}
		return value
	case "table.local-time-zone":
		return "UTC"
	case "table.exec.state.ttl", "table.exec.source.idle-timeout":
		return "0"
	case "joinery.force-rebuild", "joinery.flink.keep-state", "joinery.flink.rewrite-sinks":
		return "false"
	case "port":
		return "1"
	case "format", "key.format", "value.format":
		return "json"
	case "properties.bootstrap.servers":
		return "unset.invalid:9092"
	case "properties.sasl.mechanism":
		return "PLAIN"
	case "properties.sasl.jaas.config":
		return `username="unset" password="unset"`
	case "properties.security.protocol":
		if has("properties.sasl.") {
			return "SASL_SSL"
		}
		return "SSL"
	}
	if isName.MatchString(key) {
		return options[key]
	}
	return ""
}

func (v *variables) noteUnset(names []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.unset = append(v.unset, names...)
}

// note may explain a failure.
func (v *variables) note() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.unset) == 0 {
		return nil
	}
	names := slices.Compact(slices.Sorted(slices.Values(v.unset)))
	return fmt.Errorf("note: the test does not set %s; if that matters here, add \"set %s = …\"", strings.Join(names, ", "), names[0])
}
