package sink

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
)

// A destinationState is what a sink with a key remembers of the table that has its rows, to tell when it must send them again.
// A sink with no key has none: its rows may have been moved elsewhere on purpose, and are never repeated.
type destinationState struct {
	Table string `json:"table"`
	// Created is when the table was made or last altered, if the server says.
	Created string `json:"created,omitempty"`
	// FoundEmpty is the Created under which the sink last came to the table and found no rows.
	FoundEmpty string `json:"found_empty,omitempty"`
	// Zone is that of the wall-clock times which were written to TIMESTAMP columns.
	Zone string `json:"zone"`
	// Spellings are those of the text keys which were written to columns of other types.
	Spellings spellings `json:"spellings,omitempty"`
}

// restoreDestination leaves it unset for a table that the sink has never written to.
func (s *sink) restoreDestination(stored connector.SinkState) {
	var saved destinationState
	if json.Unmarshal(stored.Destination.Saved, &saved) == nil && saved.Table == s.table() {
		s.destination, s.savedDestination = saved, saved
	} else if stored.Delivered { // by a version that kept no such state, and knew no other zone
		s.destination = destinationState{Table: s.table(), Zone: time.UTC.String()}
	}
}

// A tableStatus is what a transaction sees of the table when it starts.
type tableStatus struct {
	created sql.NullString
	hasRows bool
}

// readStatus asks for the tableStatus. Its read also holds off an ALTER TABLE until the transaction ends.
func (s *sink) readStatus(ctx context.Context, conn *sql.Conn) (seen tableStatus, err error) {
	err = conn.QueryRowContext(ctx, "SELECT (SELECT MAX(create_time) FROM information_schema.tables WHERE table_schema = ? AND table_name = ?), "+
		"EXISTS (SELECT 1 FROM "+s.table()+")", s.Database, s.Name).Scan(&seen.created, &seen.hasRows)
	return seen, err
}

// checkDestination returns connector.ErrEmptied, once, if the table no longer has the sink's rows as they should be.
// A table that is only empty may have had them taken by their reader, and one that is only newer may have been altered.
func (s *sink) checkDestination(l *layout, seen tableStatus, writes bool) error {
	last, now := s.destination, destinationState{Table: s.table(), Created: seen.created.String, Zone: cmp.Or(s.zone, time.UTC).String()}
	now.Spellings, now.FoundEmpty = last.Spellings, last.FoundEmpty
	changed := last.Created != now.Created
	if changed && !seen.hasRows {
		now.FoundEmpty = now.Created
	}
	var cause error
	switch key := slices.IndexFunc(l.schema.Key, l.isInstant); {
	case last.Table == "":
		if !writes {
			return nil
		}
	case changed && last.Created != "" && !seen.hasRows:
		cause = fmt.Errorf("MySQL table %s was made again, and is empty", now.Table)
	case changed && last.Created != "" && s.peerFoundEmpty(last.Created, now.Created):
		cause = fmt.Errorf("MySQL table %s was made again, and another sink found it empty", now.Table)
	case last.Zone == now.Zone || !slices.ContainsFunc(l.written, l.isInstant):
	case seen.hasRows && key >= 0:
		return unfit("the TIMESTAMP key column %s of MySQL table %s was written in the zone %s, so in %s each key would get a second row; "+
			"SET 'table.local-time-zone' = '%[3]s' for the sink's CREATE TABLE, or empty the MySQL table, which is then filled again",
			l.name(l.schema.Key[key]), now.Table, last.Zone, now.Zone)
	default:
		cause = fmt.Errorf("the TIMESTAMP columns of MySQL table %s were written in the zone %s, not %s", now.Table, last.Zone, now.Zone)
	}
	s.destination = now
	if cause != nil {
		return problem.Mark(cause, connector.ErrEmptied)
	}
	return s.saveDestination()
}

// peerFoundEmpty reports whether another sink, which may have filled the table since, found it made again between two times.
func (s *sink) peerFoundEmpty(after, until string) bool {
	return slices.ContainsFunc(s.folder.Peers(), func(state []byte) bool {
		var peer destinationState
		return json.Unmarshal(state, &peer) == nil && after < peer.FoundEmpty && peer.FoundEmpty <= until
	})
}

func (s *sink) saveDestination() error {
	if reflect.DeepEqual(s.destination, s.savedDestination) {
		return nil
	}
	state, err := json.Marshal(s.destination)
	if err == nil {
		err = s.folder.Destination.Save(state)
	}
	if err == nil {
		s.savedDestination = s.destination
	}
	return err
}
