package statement

import (
	"cmp"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/secret"
)

// These settings are for a job on Flink. The engine only checks them.
const KeepStateKey, RewriteSinksKey = "joinery.flink.keep-state", "joinery.flink.rewrite-sinks"

// settings are those that SET has given for the queries that follow it.
type settings struct {
	ttl, idle time.Duration
	zone      string
	// secrets holds, as they were written, the values that have come from secret variables.
	secrets map[string]string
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
		s.setConsent(false)
	}
	maps.DeleteFunc(s.secrets, func(key, _ string) bool { return resets(key) })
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
		lines := []string{catalog.ForceRebuildKey + " = " + strconv.FormatBool(s.Draft.ForceRebuild)}
		for _, setting := range [][2]string{{catalog.IdleTimeoutKey, idle.String()}, {catalog.StateTTLKey, s.ttl.String()}, {catalog.TimeZoneKey, cmp.Or(s.zone, "UTC")}} {
			lines = append(lines, setting[0]+" = "+cmp.Or(s.secrets[setting[0]], setting[1]))
		}
		result.setLines("setting", lines)
		return nil
	}
	key := stmt.Option.Key
	assumed, fixed := fixedSettings[key]
	if !fixed && IsTuningSetting(key) {
		result.warn(noEffect("the setting '" + key + "' has no effect in Joinery"))
		return nil
	}
	value, isSecret, err := s.expandSetting(s.Script, stmt.Option)
	switch {
	case err != nil:
		return placeOption(err, []sql.Option{*stmt.Option})
	case fixed && !strings.EqualFold(value, assumed):
		return stmt.Option.Errorf(problem.Unsupported, "the setting '%s' is not supported, except as '%s'", key, assumed)
	case fixed:
		result.warn(noEffect("the setting '" + key + "' has no effect in Joinery"))
		return nil
	case (key == catalog.StateTTLKey || key == catalog.TimeZoneKey) && s.endsFile():
		result.advise("a setting holds only for the rest of its script; put this one before the CREATE VIEW or INSERT")
	}
	delete(s.secrets, key)
	err = s.setValue(*stmt.Option, value)
	if isSecret {
		s.secrets[key] = secret.Shown(key, stmt.Option.Value)
	}
	if isSecret && err != nil { // the fault would quote the value
		return stmt.Option.Errorf(problem.BadSQL, "the setting '%s' cannot take the value of '%s'", key, s.secrets[key])
	}
	return err
}

// expandSetting fills in a setting's variables, with the rights of its script.
func (s *Session) expandSetting(script Script, written *sql.Option) (value string, isSecret bool, err error) {
	values, _, err := s.Executor.Links.Expand(catalog.Options{}.With(s.trustsSetting(script, written), script.Dir, []sql.Option{*written}))
	return values[written.Key], secret.UsesSecret(written.Value), err
}

func (s *Session) setValue(written sql.Option, value string) error {
	opts := connector.NewOptions(map[string]string{written.Key: value})
	opts.Bool(KeepStateKey, false)
	opts.Bool(RewriteSinksKey, false)
	if consent := opts.Bool(catalog.ForceRebuildKey, false); written.Key == catalog.ForceRebuildKey {
		s.setConsent(consent)
	}
	s.ttl, s.idle = opts.Duration(catalog.StateTTLKey, s.ttl), link.ReadIdleTimeout(opts, catalog.IdleTimeoutKey, s.idle)
	if err := s.setZone(opts.String(catalog.TimeZoneKey, s.zone)); err != nil {
		return written.Errorf(problem.BadSQL, "%s", problem.From(err, problem.BadSQL).Detail)
	}
	_, err := opts.Check()
	return placeOption(err, []sql.Option{written})
}

// statementsTo spells the SETs that lead from one group of settings to another.
func (from settings) statementsTo(to settings) (text string) {
	set := func(key, value string) {
		text += "SET " + sql.Quote(key) + " = " + sql.Quote(cmp.Or(to.secrets[key], value)) + ";\n"
	}
	if to.zone != from.zone {
		set(catalog.TimeZoneKey, cmp.Or(to.zone, "UTC"))
	}
	if to.ttl != from.ttl {
		set(catalog.StateTTLKey, catalog.DurationText(to.ttl))
	}
	if to.idle != from.idle {
		set(catalog.IdleTimeoutKey, catalog.DurationText(to.idle%link.NeverIdle))
	}
	return text
}

func settingsOf(q *catalog.QueryDefinition) settings {
	return settings{q.TTL, q.Idle, q.Zone, q.Secrets}
}

func (s *Session) setZone(name string) error {
	zone, err := expr.ParseZone(name)
	s.zone = ""
	if zone != nil {
		s.zone = name
	}
	return err
}
