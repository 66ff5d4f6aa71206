package connector

import "github.com/joinery/joinery/row"

// Recollated is the error of a Scan or Find that finds the source's collations no longer those of its schema.
// The engine then defines the table again with the new ones.
type Recollated struct {
	// Schema is the one asked for, with the collations as they are now.
	Schema row.Schema
	// Detail names the columns, and both collations of each.
	Detail string
}

func (r *Recollated) Error() string { return r.Detail }
