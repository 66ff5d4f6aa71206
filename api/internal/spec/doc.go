// Package spec is the server interface and the models, generated from openapi.yaml.
package spec

//go:generate go tool oapi-codegen -config codegen.yaml ../../../openapi.yaml
