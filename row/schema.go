package row

import "strings"

// Column is a named, typed part of a row.
type Column struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
}

// Schema describes the rows of a table, view or sink.
type Schema struct {
	Columns []Column `json:"columns"`
	// Key lists the columns that identify a row. It is nil where there is no
	// key, and empty but not nil where there is never more than one row.
	Key []int `json:"key"`
}

// Keyed reports whether rows have a key.
func (s *Schema) Keyed() bool { return s.Key != nil }

// Names lists the names of the columns.
func Names(columns []Column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return names
}

// Match finds name among names: exactly, or else ignoring case where only one
// name fits. It returns -1 if there is none.
func Match(names []string, name string) int {
	found, fits := -1, 0
	for i, candidate := range names {
		if candidate == name {
			return i
		}
		if strings.EqualFold(candidate, name) {
			found, fits = i, fits+1
		}
	}
	if fits != 1 {
		return -1
	}
	return found
}
