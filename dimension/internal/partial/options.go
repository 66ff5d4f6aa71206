package partial

import (
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/bytesize"
)

const (
	optionMaxRows     = "lookup.partial-cache.max-rows"
	optionMaxMemory   = "lookup.partial-cache.max-memory"
	optionAfterWrite  = "lookup.partial-cache.expire-after-write"
	optionAfterAccess = "lookup.partial-cache.expire-after-access"
	optionAbsence     = "lookup.partial-cache.cache-missing-key"
	optionOldMaxRows  = "lookup.cache.max-rows"
	optionOldTTL      = "lookup.cache.ttl"
	optionOldAbsence  = "lookup.cache.caching-missing-key"
	optionRetries     = "lookup.max-retries"

	optionReloadStrategy = "lookup.full-cache.reload-strategy"
	optionReloadInterval = "lookup.full-cache.periodic-reload.interval"
	optionReloadMode     = "lookup.full-cache.periodic-reload.schedule-mode"
	optionReloadTime     = "lookup.full-cache.timed-reload.iso-time"
	optionReloadDays     = "lookup.full-cache.timed-reload.interval-in-days"

	defaultCacheBytes = 64 << 20
	maxCacheBytes     = 64 << 30
	defaultRetries    = 3
	maxRetries        = 100
	// retryWindow is how long after a lookup began it may still be retried, since a client is waiting.
	retryWindow = 3 * time.Second
)

var (
	partialOptions = []string{
		optionMaxRows, optionMaxMemory, optionAfterWrite, optionAfterAccess, optionAbsence, optionOldMaxRows, optionOldTTL, optionOldAbsence,
	}
	reloadOptions = []string{optionReloadStrategy, optionReloadInterval, optionReloadMode, optionReloadTime, optionReloadDays}
)

// Options are what a table's lookup.* options ask for.
type Options struct {
	// LookedUp says that the table is asked for keys under Policy. Otherwise it is copied whole under Schedule.
	LookedUp bool
	Policy   Policy
	Schedule connector.Schedule
	// Chosen says that an option names or implies the kind of cache.
	Chosen bool
}

// ReadOptions reads every lookup.* option, as Flink names them. The table's own schedule gives the defaults.
func ReadOptions(options *connector.Options, schedule connector.Schedule) Options {
	mode := options.Choice("lookup.cache", "", "FULL", "PARTIAL", "NONE")
	partials, reloads := options.Given(partialOptions...), options.Given(reloadOptions...)
	switch {
	case mode != "":
	case len(partials) > 0 && len(reloads) > 0:
		options.Fail(reloads[0], "is for a FULL cache and '%s' for a PARTIAL one; remove one, or set 'lookup.cache'", partials[0])
	case len(partials) > 0:
		mode = "PARTIAL"
	case len(reloads) > 0:
		mode = "FULL"
	}
	var policy Policy
	unused := slices.Concat(partials, reloads)
	switch mode {
	case "PARTIAL":
		policy, unused = readPartial(options, schedule), reloads
	case "NONE":
	default:
		readReload(options, &schedule)
		unused = append(partials, options.Given(optionRetries)...)
	}
	for _, key := range unused {
		options.NoEffect(key, "with this table's 'lookup.cache'")
	}
	policy.Retries, policy.RetryWithin = int(options.Int(optionRetries, defaultRetries, 0, maxRetries)), retryWindow
	return Options{LookedUp: mode == "PARTIAL" || mode == "NONE", Policy: policy, Schedule: schedule, Chosen: mode != ""}
}

func readPartial(options *connector.Options, schedule connector.Schedule) Policy {
	// As in Flink, an old max-rows of -1 turns the cache off, and the new spelling wins over the old.
	policy := Policy{
		MaxRows:     options.Int(optionMaxRows, options.Int(optionOldMaxRows, math.MaxInt64, -1, math.MaxInt64), 0, math.MaxInt64),
		MaxBytes:    readCacheBytes(options),
		AfterAccess: options.Duration(optionAfterAccess, Forever),
		Absence:     options.Bool(optionAbsence, options.Bool(optionOldAbsence, true)),
	}
	lifetime := schedule.Interval
	if _, written := options.Lookup("refresh-interval"); lifetime == 0 || policy.AfterAccess != Forever && !written {
		lifetime = Forever
	}
	policy.AfterWrite = options.Duration(optionAfterWrite, options.Duration(optionOldTTL, lifetime))
	if schedule.MaxStaleness > 0 {
		policy.AfterWrite = min(policy.AfterWrite, schedule.MaxStaleness)
	}
	return policy
}

func readCacheBytes(options *connector.Options) int64 {
	written, set := options.Lookup(optionMaxMemory)
	if !set {
		return defaultCacheBytes
	}
	size, ok := bytesize.Parse(written)
	// A bare number is refused, since its writer may have meant megabytes.
	if !ok || size < 1<<10 || size > maxCacheBytes || !strings.ContainsFunc(written, unicode.IsLetter) {
		options.Fail(optionMaxMemory, "is '%s', but must be a size from '1 kb' to '64 gb', such as '256 mb'", written)
		return defaultCacheBytes
	}
	return size
}

func readReload(options *connector.Options, schedule *connector.Schedule) {
	const timed = "asks for reloads at a time of day, which Joinery lacks; set '" + optionReloadInterval + "', or POST to the table's refresh at that time"
	if options.Choice(optionReloadStrategy, "PERIODIC", "PERIODIC", "TIMED") == "TIMED" {
		options.Unsupported(optionReloadStrategy, timed)
	}
	for _, key := range options.Given(optionReloadTime, optionReloadDays) {
		options.Unsupported(key, timed)
	}
	if options.Choice(optionReloadMode, "FIXED_DELAY", "FIXED_DELAY", "FIXED_RATE") == "FIXED_RATE" {
		options.Fail(optionReloadMode, "is 'FIXED_RATE', but Joinery pauses from the end of one scan to the start of the next; use 'FIXED_DELAY'")
	}
	switch set := options.Given(optionReloadInterval, "refresh-interval"); {
	case len(set) == 2:
		options.Fail(optionReloadInterval, "means the same as 'refresh-interval'; remove one")
	case slices.Contains(set, optionReloadInterval):
		schedule.Interval = options.Duration(optionReloadInterval, time.Second)
		if schedule.Interval == 0 {
			options.Fail(optionReloadInterval, "must be above zero")
		}
	}
}
