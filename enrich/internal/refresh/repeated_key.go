package refresh

import (
	"fmt"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// ErrRepeatedKey refuses a scan in which two rows have one primary key.
func ErrRepeatedKey(table *catalog.Relation, values []row.Value) error {
	schema, advice := table.Stored, "remove one, or declare a key that is unique"
	zone, _ := expr.ParseZone(table.Zone) // it was checked when it was set
	var key []byte
	for _, c := range schema.Key {
		if column := &schema.Columns[c]; table.Link.Traits.Zoned && isShownTwice(&column.Type, values[c], zone) {
			advice = fmt.Sprintf("the clocks of %s go back then and show that time twice, so if the source holds instants, "+
				"declare %s as TIMESTAMP_LTZ", zone, column.Name)
		}
		key = codec.AppendJSON(append(key, ", "+schema.Columns[c].Name+" = "...), &schema.Columns[c].Type, values[c], codec.Style{})
	}
	return problem.New(problem.SourceFailed, "two rows have the primary key %s; %s", operator.Clip(string(key[2:])), advice)
}

// isShownTwice reports whether a value is a wall-clock time that a zone repeats. A nil zone is UTC.
func isShownTwice(t *row.Type, v row.Value, zone *time.Location) bool {
	if zone == nil || v.IsNull() || t.Kind == row.KindTimestampLTZ {
		return false
	}
	parsed, err := codec.ParseTimestamp(string(codec.AppendText(nil, t, v)), 0)
	if err != nil {
		return false
	}
	first, last, _ := codec.InZone(parsed.Time(), zone)
	return !first.Equal(last)
}
