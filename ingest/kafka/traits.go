package kafka

import "github.com/joinery/joinery/connector"

// Factory is the 'kafka' connector, given the one that makes its sinks.
func Factory(sink connector.Factory) connector.Factory { return inEitherRole(sink, false) }

// UpsertFactory is the 'upsert-kafka' connector, given the one that makes its sinks.
func UpsertFactory(sink connector.Factory) connector.Factory { return inEitherRole(sink, true) }

func inEitherRole(sink connector.Factory, upsert bool) connector.Factory {
	open := func(def connector.Definition) (connector.Table, error) {
		if def.Consumed {
			return newTable(def, upsert)
		}
		return sink.Open(def)
	}
	declare := func(def connector.Definition) connector.Traits {
		if def.Consumed {
			bounded := readEnd(def.Options).mode != unbounded
			retracts := readLayout(def, upsert).value.Changelog
			return connector.Traits{Source: true, Kafka: true, Retracts: retracts, Upserts: upsert, Bounded: bounded}
		}
		traits := sink.Declare(def)
		traits.Consumable = true
		return traits
	}
	return connector.Factory{Declare: declare, Open: open, AddressOptions: []string{"properties.bootstrap.servers"}}
}
