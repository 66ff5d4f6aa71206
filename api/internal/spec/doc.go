// Package spec is the server interface and the models, generated from openapi.yaml.
package spec

// The generator parses the query again for every parameter, so the second step points it at Query.

//go:generate go tool oapi-codegen -config codegen.yaml ../../../openapi.yaml
//go:generate gofmt -w -r "r.URL.Query() -> Query(r)" spec.gen.go
