package enrich

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

const (
	forceRebuildKey = "joinery.force-rebuild"
	keepStateKey    = "joinery.flink.keep-state"
	rewriteSinksKey = "joinery.flink.rewrite-sinks"
	stateTTLKey     = "table.exec.state.ttl"
	idleTimeoutKey  = "table.exec.source.idle-timeout"
	timeZoneKey     = "table.local-time-zone"
)

func (d *draft) reset(s *sql.Reset, result *Result) error {
	result.Statement = "RESET"
	if s.Option == nil || s.Option.Key == stateTTLKey {
		d.ttl = 0
	}
	if s.Option == nil || s.Option.Key == idleTimeoutKey {
		d.idle = 0
	}
	if s.Option == nil || s.Option.Key == timeZoneKey {
		d.zone = ""
	}
	d.forceRebuild = d.forceRebuild && s.Option != nil && s.Option.Key != forceRebuildKey
	return nil
}

// set applies a setting to the rest of the script.
func (d *draft) set(s *sql.Set, result *Result) error {
	result.Statement = "SET"
	if s.Option == nil {
		idle := d.idle
		if idle == neverIdle {
			idle = 0
		}
		result.setLines("setting", []string{
			forceRebuildKey + " = " + strconv.FormatBool(d.forceRebuild), idleTimeoutKey + " = " + idle.String(),
			stateTTLKey + " = " + d.ttl.String(), timeZoneKey + " = " + cmp.Or(d.zone, "UTC"),
		})
		return nil
	}
	key, value := s.Option.Key, s.Option.Value
	if assumed, fixed := fixedSettings[key]; fixed && !strings.EqualFold(value, assumed) {
		return s.Option.Errorf(problem.Unsupported, "the setting '%s' is not supported, except as '%s'", key, assumed)
	} else if fixed || isTuningSetting(key) {
		result.Warnings = []string{"the setting '" + key + "' has no effect in Joinery"}
		return nil
	}
	opts := connector.NewOptions(map[string]string{key: value})
	opts.Bool(keepStateKey, false) // only a split heeds these two
	opts.Bool(rewriteSinksKey, false)
	d.forceRebuild, d.idle = opts.Bool(forceRebuildKey, d.forceRebuild), readIdleTimeout(opts, idleTimeoutKey, d.idle)
	d.ttl = opts.Duration(stateTTLKey, d.ttl)
	if (key == stateTTLKey || key == timeZoneKey) && d.position == len(d.statements)-1 {
		result.Warnings = []string{"a setting holds only for the rest of its script; put this one before the CREATE VIEW or INSERT"}
	}
	if err := d.setZone(opts.String(timeZoneKey, d.zone)); err != nil {
		return s.Option.Errorf(problem.BadSQL, "%s", problem.From(err, problem.BadSQL).Detail)
	}
	_, err := opts.Check()
	return placeOption(err, []sql.Option{*s.Option})
}
