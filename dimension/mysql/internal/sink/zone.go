// A MySQL TIMESTAMP is an instant. A value that has no zone is written to it as the wall clock of the sink's zone, as it
// would be read. The sink converts to UTC itself, since many servers have no time zone tables.

package sink

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// isInstant reports whether a column's values are wall-clock times that the table stores as instants.
func (l *layout) isInstant(c int) bool {
	return l.schema.Columns[c].Type.Kind != row.KindTimestampLTZ && l.stored[c].kind == "timestamp"
}

// isZoned reports whether they need converting to UTC.
func (l *layout) isZoned(c int) bool { return l.zone != nil && l.isInstant(c) }

// ownOffset finds an offset or a Z after a time of day.
var ownOffset = regexp.MustCompile(`:[\d.]+ ?[-+ZzUG]`)

// inUTC returns the server's text for a value of a zoned column, and whether the zone's clocks skip that time.
func (l *layout) inUTC(c int, v row.Value) (utc string, skipped bool, err error) {
	const layout = time.DateTime + ".999999"
	text := string(codec.AppendText(nil, &l.schema.Columns[c].Type, v))
	wall, ok := parseClock(text)
	switch {
	case !ok && strings.HasPrefix(text, "0") && strings.Trim(text, "0-:. ") == "":
		return text, false, nil // the zero date is in no zone
	case !ok:
		return "", false, unwritableError(fmt.Sprintf("column %s is '%.100s', which cannot be read as a time in %s; "+
			"write it like 2024-01-31 08:30:00", l.stored[c].name, text, l.zone))
	case ownOffset.MatchString(text):
		return wall.Format(layout), false, nil
	}
	at, _, skipped := codec.InZone(wall, l.zone)
	return at.Format(layout), skipped, nil
}

// parseClock reads what a CAST does, and MySQL's forms of only digits.
func parseClock(text string) (time.Time, bool) {
	if v, err := codec.ParseTimestamp(text, maxFractionDigits); err == nil {
		return v.Time(), true
	}
	for _, layout := range [...]string{"20060102150405", "20060102"} {
		if wall, err := time.Parse(layout, text); err == nil {
			return wall, true
		}
	}
	return time.Time{}, false
}
