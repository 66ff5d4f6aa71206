// Package enrich is the engine: it keeps the catalog, applies transactions and
// maintains every view. It knows no HTTP, MySQL, Redis or Kafka; connectors are
// handed to it in Config.
package enrich
