package operator

import "time"

// Zone is the wall clock by which windows of instants are aligned. Their bounds are on that clock, while watermarks
// stay instants. Its zero value is UTC, or windows of timestamps that have no zone. All times are in milliseconds.
type Zone struct{ Location *time.Location }

func (z Zone) offset(instant int64) int64 {
	_, seconds := time.UnixMilli(instant).In(z.Location).Zone()
	return int64(seconds) * 1000
}

func (z Zone) wall(instant int64) int64 {
	if z.Location == nil {
		return instant
	}
	return instant + z.offset(instant)
}

// instant returns when the clock shows a time for the last time or, if it skips that, the moment before it does.
func (z Zone) instant(wall int64) int64 {
	if z.Location == nil {
		return wall
	}
	const day = 24 * 3600 * 1000
	after := wall - z.offset(wall+day)
	if z.wall(after) == wall {
		return after
	}
	before := wall - z.offset(wall-day)
	if z.wall(before) == wall {
		return before
	}
	jump, _ := time.UnixMilli(before).In(z.Location).ZoneBounds()
	return jump.UnixMilli() - 1
}
