package statement

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// These settings are for a job on Flink. The engine only checks them.
const KeepStateKey, RewriteSinksKey = "joinery.flink.keep-state", "joinery.flink.rewrite-sinks"

// settings are those that SET has given for the queries that follow it.
type settings struct {
	ttl, idle time.Duration
	zone      string
}

func (s *Session) reset(stmt *sql.Reset, result *Result) error {
	result.Statement = "RESET"
	resets := func(key string) bool { return stmt.Option == nil || stmt.Option.Key == key }
	if resets(catalog.StateTTLKey) {
		s.ttl = 0
	}
	if resets(catalog.IdleTimeoutKey) {
		s.idle = 0
	}
	if resets(catalog.TimeZoneKey) {
		s.zone = ""
	}
	if resets(catalog.ForceRebuildKey) {
		s.Draft.ForceRebuild = false
	}
	return nil
}

// set applies a setting to the rest of the script.
func (s *Session) set(stmt *sql.Set, result *Result) error {
	result.Statement = "SET"
	if stmt.Option == nil {
		idle := s.idle
		if idle == link.NeverIdle {
			idle = 0
		}
		result.setLines("setting", []string{
			catalog.ForceRebuildKey + " = " + strconv.FormatBool(s.Draft.ForceRebuild), catalog.IdleTimeoutKey + " = " + idle.String(),
			catalog.StateTTLKey + " = " + s.ttl.String(), catalog.TimeZoneKey + " = " + cmp.Or(s.zone, "UTC"),
		})
		return nil
	}
	key, value := stmt.Option.Key, stmt.Option.Value
	if assumed, fixed := fixedSettings[key]; fixed && !strings.EqualFold(value, assumed) {
		return stmt.Option.Errorf(problem.Unsupported, "the setting '%s' is not supported, except as '%s'", key, assumed)
	} else if fixed || IsTuningSetting(key) {
		result.warn(noEffect("the setting '" + key + "' has no effect in Joinery"))
		return nil
	}
	opts := connector.NewOptions(map[string]string{key: value})
	opts.Bool(KeepStateKey, false)
	opts.Bool(RewriteSinksKey, false)
	s.Draft.ForceRebuild, s.idle = opts.Bool(catalog.ForceRebuildKey, s.Draft.ForceRebuild), link.ReadIdleTimeout(opts, catalog.IdleTimeoutKey, s.idle)
	s.ttl = opts.Duration(catalog.StateTTLKey, s.ttl)
	if (key == catalog.StateTTLKey || key == catalog.TimeZoneKey) && s.position == len(s.Statements)-1 {
		result.advise("a setting holds only for the rest of its script; put this one before the CREATE VIEW or INSERT")
	}
	if err := s.setZone(opts.String(catalog.TimeZoneKey, s.zone)); err != nil {
		return stmt.Option.Errorf(problem.BadSQL, "%s", problem.From(err, problem.BadSQL).Detail)
	}
	_, err := opts.Check()
	return placeOption(err, []sql.Option{*stmt.Option})
}

func (s *Session) setZone(name string) error {
	zone, err := expr.ParseZone(name)
	s.zone = ""
	if zone != nil {
		s.zone = name
	}
	return err
}
