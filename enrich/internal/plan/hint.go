package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// maxRetryWait bounds how long a LOOKUP hint may hold a request.
const maxRetryWait = 5 * time.Minute

// retryHint returns the retry that a LOOKUP hint asks for on a table, if any.
// Flink's other join hints choose among strategies, and cannot change a result.
func retryHint(hints []sql.Hint, ref *sql.TableRef) (operator.Retry, error) {
	for _, hint := range hints {
		values := map[string]string{}
		for _, option := range hint.Options {
			values[option.Key] = option.Value
		}
		if hint.Name != "LOOKUP" || !isAmong(hintedTable(hint), joinedAs(ref)) {
			continue
		}
		opts, retry := connector.NewOptions(values), operator.Retry{}
		opts.Ignore("table", "async", "output-mode", "capacity", "timeout", "shuffle")
		if len(opts.Keys("retry-"))+len(opts.Keys("fixed-delay"))+len(opts.Keys("max-attempts")) > 0 {
			opts.Choice("retry-predicate", "", "lookup_miss")
			opts.Choice("retry-strategy", "", "fixed_delay")
			retry.Delay, retry.Attempts = opts.Duration("fixed-delay", 0), int(opts.Int("max-attempts", 0, 1, 10_000))
			for _, key := range []string{"retry-predicate", "retry-strategy", "fixed-delay", "max-attempts"} {
				opts.Required(key)
			}
		}
		if _, err := opts.Check(); err != nil {
			return retry, hint.Errorf(problem.BadSQL, "in the LOOKUP hint, %s", err)
		}
		if retry.Attempts > 0 && retry.Delay > maxRetryWait/time.Duration(retry.Attempts) {
			return retry, hint.Errorf(problem.BadSQL, "a LOOKUP hint may hold a request for at most %s in all", maxRetryWait)
		}
		return retry, nil
	}
	return operator.Retry{}, nil
}

func hintedTable(hint sql.Hint) (name string) {
	for _, option := range hint.Options {
		if option.Key == "table" {
			name = option.Value
		}
	}
	return name
}

func isAmong(name string, names []string) bool {
	return name != "" && slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
}

// joinedAs lists the names by which a LOOKUP hint may call a table.
func joinedAs(ref *sql.TableRef) []string { return []string{ref.Alias.Name, ref.Name.String()} }

// joinedNames lists those of every table on the right of a join.
func joinedNames(item sql.FromItem) []string {
	join, ok := item.(*sql.Join)
	if !ok {
		return nil
	}
	names := append(joinedNames(join.Left), joinedNames(join.Right)...)
	if ref, ok := join.Right.(*sql.TableRef); ok {
		names = append(names, joinedAs(ref)...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// StrayLookupHints returns the text of a warning for each LOOKUP hint that names no table which its SELECT joins to.
func StrayLookupHints(s *sql.Select) (warnings []string) {
	for _, hint := range s.Hints {
		if hint.Name != "LOOKUP" {
			continue
		}
		if name, names := hintedTable(hint), joinedNames(s.From); name == "" {
			warnings = append(warnings, "the hint LOOKUP has no effect, since it has no 'table'")
		} else if !isAmong(name, names) {
			warnings = append(warnings, "the hint LOOKUP has no effect, since its SELECT joins to no table named "+name+string(problem.Suggest(name, names)))
		}
	}
	return warnings
}

func ttlOptions(hints []sql.Hint) (options []sql.Option) {
	for _, hint := range hints {
		if hint.Name == "STATE_TTL" {
			options = append(options, hint.Options...)
		}
	}
	return options
}

func parseTTL(option sql.Option) (time.Duration, error) {
	opts := connector.NewOptions(map[string]string{option.Key: option.Value})
	ttl := opts.Duration(option.Key, 0)
	if _, err := opts.Check(); err != nil {
		return 0, option.Errorf(problem.BadSQL, "in the STATE_TTL hint, %s", err)
	}
	return ttl, nil
}

// checkTTLHints refuses a STATE_TTL hint that names nothing in its SELECT's FROM.
func checkTTLHints(s *sql.Select) error {
	for _, hint := range s.Hints {
		if hint.Name == "STATE_TTL" && (len(hint.Args) > 0 || len(hint.Options) == 0) {
			return hint.Errorf(problem.BadSQL, "the hint is written STATE_TTL('table' = '1 d')")
		}
	}
	for _, option := range ttlOptions(s.Hints) {
		names := hintableNames(s.From)
		if !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, option.Key) }) {
			return option.Errorf(problem.BadSQL, "the STATE_TTL hint names %s, which is not a table or subquery of this FROM%s", option.Key, problem.Suggest(option.Key, names))
		}
	}
	return nil
}

func hintableNames(item sql.FromItem) []string {
	switch item := item.(type) {
	case *sql.TableRef:
		return []string{item.Alias.Name, item.Name.Parts[len(item.Name.Parts)-1]}
	case *sql.DerivedTable:
		return []string{item.Alias.Name}
	case *sql.Join:
		return append(hintableNames(item.Left), hintableNames(item.Right)...)
	}
	return nil
}

// hintTTL marks an item of FROM with the TTL that a hint gives one of its names.
func (p *planner) hintTTL(n node, names ...string) error {
	for _, option := range ttlOptions(p.hints) {
		if !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, option.Key) }) {
			continue
		}
		ttl, err := parseTTL(option)
		if err != nil {
			return err
		}
		s := scanBelow(n, projects, filters)
		if s == nil {
			return option.Errorf(problem.Unsupported, "a STATE_TTL hint on a subquery that joins or groups is not supported; make %s a view", option.Key)
		}
		source := *s.source
		source.HintedTTL, s.source = &ttl, &source
	}
	return nil
}

// streamHint returns the TTL that a hint gives the stream whose events reach n through steps with no state, or nil.
func streamHint(n node) *time.Duration {
	n = below(n, projects, filters)
	if appendOnly(n) {
		n = below(n, projects, filters, extends)
	}
	if s, ok := n.(*scan); ok && s.source.Endless {
		return s.source.HintedTTL
	}
	return nil
}

// never is a TTL that no state reaches.
const never = 100 * 365 * 24 * time.Hour

// hintedTTL returns the TTL of state made from n's rows, where a hint bears on it. A hint holds only for the operator
// that reads its table. The operators above that still need some TTL, or they could not tell an expiry from a retraction.
func (b *builder) hintedTTL(n node) (micros int64, hinted bool) {
	if ttl := streamHint(n); ttl != nil && scanBelow(n, projects, filters) != nil {
		return ttl.Microseconds(), true
	} else if ttl != nil { // stored state has a timed layout here, even for a hint of 0
		return cmp.Or(*ttl, never).Microseconds(), true
	}
	for _, input := range n.inputs() {
		if _, hinted := b.hintedTTL(input); hinted {
			return cmp.Or(b.ttl, never).Microseconds(), true
		}
	}
	return 0, false
}

// errMisplacedAsOf explains FOR SYSTEM_TIME AS OF outside a join.
func errMisplacedAsOf(asOf sql.Expr) error {
	_, column := asOf.(*sql.Name)
	if call, ok := asOf.(*sql.Call); column || (ok && strings.EqualFold(call.Name, "PROCTIME")) {
		return asOf.Position().Errorf(problem.BadSQL, "FOR SYSTEM_TIME AS OF belongs on the right side of a JOIN")
	}
	return unsupported(asOf.Position(), "time travel, FOR SYSTEM_TIME AS OF a constant,")
}
