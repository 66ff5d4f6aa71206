package kafkatable

import (
	"maps"
	"slices"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// The keys of a record's METADATA. An INSERT can write Timestamp and Headers.
const (
	Topic         = "topic"
	Partition     = "partition"
	Offset        = "offset"
	Timestamp     = "timestamp"
	TimestampType = "timestamp-type"
	Headers       = "headers"
	LeaderEpoch   = "leader-epoch"
)

// FormatPrefix starts the keys that are the value format's.
const FormatPrefix = "value."

// MetadataKeysWith lists a record's keys, and those of its value's format.
func MetadataKeysWith(format map[string]string) []string {
	keys := []string{Topic, Partition, Offset, Timestamp, TimestampType, Headers, LeaderEpoch}
	for _, key := range slices.Sorted(maps.Keys(format)) {
		keys = append(keys, FormatPrefix+key)
	}
	return keys
}

// CheckMetadata refuses a column whose type cannot hold its METADATA.
func CheckMetadata(column row.Column, key string) error {
	t, fits, need := column.Type, true, ""
	switch key {
	case Topic, TimestampType:
		fits, need = t.Kind.IsText(), "STRING"
	case Partition, LeaderEpoch, Offset:
		fits, need = t.Kind == row.KindInt || t.Kind == row.KindBigInt || t.Kind.IsText(), "INT, BIGINT or STRING"
	case Timestamp:
		fits, need = t.Kind.IsTimestamp(), "TIMESTAMP_LTZ(3) or TIMESTAMP(3)"
	case Headers:
		fits = t.Kind == row.KindMap && t.Key.Kind.IsText() && (t.Elem.Kind.IsBinary() || t.Elem.Kind.IsText())
		need = "MAP<STRING, BYTES> or MAP<STRING, STRING>"
	}
	if fits {
		return nil
	}
	return problem.New(problem.BadSQL, "the column %s is %s, but the METADATA '%s' needs %s", row.QuoteName(column.Name), t, key, need)
}
