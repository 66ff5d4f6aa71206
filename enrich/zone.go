package enrich

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/plan"
)

func (d *draft) setZone(name string) error {
	zone, err := expr.ParseZone(name)
	d.zone = ""
	if zone != nil {
		d.zone = name
	}
	return err
}

// functionsIn takes a zone that setZone has accepted.
func (e *Engine) functionsIn(name string) *plan.Functions {
	zone, _ := expr.ParseZone(name)
	return e.functions.InZone(zone)
}

// zonePrint is what a setting of the zone adds to a statement's fingerprint.
func zonePrint(name string) string {
	if zone, _ := expr.ParseZone(name); zone == nil {
		return ""
	}
	return "\x01" + name
}

// describeZone tells the planner a view's own time zone, or how to compute a table's columns in the query's.
func (r *relation) describeZone(source *plan.Source, visible []string) {
	if r.Kind == KindView {
		source.Zone, _ = expr.ParseZone(r.Statement.Zone)
	} else if r.Watermark != nil || slices.ContainsFunc(r.Columns, func(c columnDefinition) bool { return c.Expr != "" }) {
		source.Rebind = func(functions *plan.Functions) (*plan.Source, error) {
			rebound := *r
			if err := rebound.bindColumns(functions, nil); err != nil {
				return nil, err
			}
			return rebound.sourceWith(visible), nil
		}
	}
}
