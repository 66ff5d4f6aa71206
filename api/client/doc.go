// Package client calls a Joinery server. Its operations and models are generated from openapi.yaml.
//
// Start with [New]. [Subscribe] follows a table or view across lost connections, and a [Fold] keeps its current rows.
package client

//go:generate go tool oapi-codegen -config codegen.yaml ../../openapi.yaml
