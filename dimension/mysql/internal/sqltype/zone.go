// A MySQL TIMESTAMP is an instant. Declared as a type that has no zone, it is read as the wall clock of the table's zone.
// Sessions stay in UTC and Joinery converts, since many servers lack the tables of named zones.

package sqltype

import (
	"time"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// ZoneFor returns the table's zone if the column is read in it as typ, or nil if its values need no conversion.
func (c Column) ZoneFor(typ *row.Type, zone *time.Location) *time.Location {
	if c.Family != Timestamp || typ.Kind == row.KindTimestampLTZ {
		return nil
	}
	return zone
}

// appendWallClock converts the server's text of an instant. The zero date stays as it is.
func appendWallClock(dst, utc []byte, zone *time.Location) []byte {
	seconds := min(len(utc), len(time.DateTime))
	instant, err := time.Parse(time.DateTime, string(utc[:seconds]))
	if err != nil {
		return append(dst, utc...)
	}
	return append(instant.In(zone).AppendFormat(dst, time.DateTime), utc[seconds:]...)
}

// UTCTexts returns the server's text of each instant that is read as the given value: two in the hour that
// the zone's clocks repeat, and none in one that they skip.
func UTCTexts(typ *row.Type, value row.Value, zone *time.Location) []string {
	var wall time.Time
	var fraction string
	switch {
	case typ.Kind == row.KindDate:
		wall = DayStart(value)
	case typ.Kind.IsText():
		text := value.Text()
		seconds := min(len(text), len(time.DateTime))
		var err error
		wall, err = time.Parse(time.DateTime, text[:seconds])
		if err != nil {
			return []string{text}
		}
		fraction = text[seconds:]
	default:
		wall = value.Time()
		fraction = wall.Format(".999999999")
	}
	first, last, skipped := codec.InZone(wall, zone)
	if skipped {
		return nil
	}
	texts := []string{first.UTC().Format(time.DateTime) + fraction}
	if !last.Equal(first) {
		texts = append(texts, last.UTC().Format(time.DateTime)+fraction)
	}
	return texts
}

// DayStart returns the midnight, in UTC, at which a DATE starts.
func DayStart(date row.Value) time.Time {
	const secondsPerDay = 24 * 60 * 60
	return time.Unix(date.Int()*secondsPerDay, 0).UTC()
}
