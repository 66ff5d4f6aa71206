// Package joinery holds the description of Joinery's HTTP API. The engine is
// package enrich, and the server is cmd/server.
package joinery

import _ "embed" // for the document

//go:embed openapi.yaml
var document string

// OpenAPI returns the OpenAPI document, in YAML.
func OpenAPI() string { return document }
