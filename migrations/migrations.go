// Package migrations holds the sample shop's MySQL schema and rows, which `joinery migrate` applies.
package migrations

import "embed"

// FS holds the goose migrations, at its root.
//
//go:embed *.sql
var FS embed.FS
