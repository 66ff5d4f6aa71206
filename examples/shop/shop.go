// Package shop carries the example shop into the binary, for joinery demo.
package shop

import "embed"

// Files holds shop.sql and the users.csv that it reads.
//
//go:embed shop.sql users.csv
var Files embed.FS
