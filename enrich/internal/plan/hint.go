package plan

import (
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
		names := func(name string) bool { return name != "" && strings.EqualFold(name, values["table"]) }
		if hint.Name != "LOOKUP" || !slices.ContainsFunc([]string{ref.Alias.Name, ref.Name.String()}, names) {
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
