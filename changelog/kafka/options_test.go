package kafka

import (
	"strings"
	"testing"

	"github.com/joinery/joinery/row"
)

var somewhere = settings{"topic": "t", "properties.bootstrap.servers": "127.0.0.1:9092"}

func TestBadOptionsNameTheFix(t *testing.T) {
	json := settings{"format": "json"}
	withKey := settings{"format": "json", "key.format": "json"}
	for _, c := range []struct {
		schema        row.Schema
		base, options settings
		want          string
	}{
		{keyless, upserts, nil, "add PRIMARY KEY"},
		{keyed, upserts, json, "set 'key.format' and 'value.format'"},
		{keyed, upserts, settings{"value.format": "debezium-json"}, "must be one of json, csv"},
		{keyed, upserts, settings{"key.fields": "name"}, "whose key is the PRIMARY KEY"},
		{keyed, upserts, settings{"sink.delivery-guarantee": "exactly-once"}, "'exactly-once', which Joinery lacks"},
		{keyed, upserts, settings{"sink.partitioner": "round-robin"}, "out of order"},
		{keyed, upserts, settings{"key.fields-prefix": "k_"}, "`name` does not start with it"},
		{keyed, upserts, settings{"key.fields-prefix": "n"}, "needs 'value.fields-include'"},
		{keyless, nil, nil, "'format' is required"},
		{keyless, json, settings{"value.format": "csv"}, "keep one of them"},
		{keyless, json, settings{"topic": "a;b"}, "must name one topic"},
		{keyless, json, settings{"properties.bootstrap.servers": "localhost"}, "host:port"},
		{keyless, json, settings{"properties.bootstrap.servers": " , "}, "host:port"},
		{keyless, json, settings{"properties.linger.m": "5"}, "properties.linger.ms"},
		{keyless, json, settings{"key.fields": "name"}, "needs 'key.format'"},
		{keyless, json, settings{"value.fields-include": "EXCEPT_KEY"}, "records have no key"},
		{keyless, withKey, nil, "'key.fields' is required"},
		{keyless, withKey, settings{"key.fields": ";"}, "must name the columns"},
		{keyless, withKey, settings{"key.fields": "note; nme"}, "'nme', which is not a column"},
		{keyless, withKey, settings{"key.fields": "note;NOTE"}, "twice"},
		{keyless, json, settings{"properties.sasl.mechanism": "PLAIN"}, "needs 'properties.security.protocol'"},
		{keyless, json, settings{"properties.security.protocol": "SSL", "properties.ssl.truststore.password": "hunter2"}, "unencrypted PEM"},
		{keyless, json, settings{"properties.security.protocol": "SSL", "properties.ssl.keystore.key": "hunter2"}, "set together"},
		{keyless, json, account("SASL_SSL", "GSSAPI", "hunter2"), "must be one of PLAIN"},
		{keyless, json, account("SASL_SSL", "PLAIN", ""), "must give an account"},
		{keyless, json, account("SASL_SSL", "SCRAM-SHA-256", "hunter2\x07"), "SCRAM forbids"},
	} {
		_, _, err := define(c.schema, somewhere, c.base, c.options)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v %v: got %v, want %q", c.base, c.options, err, c.want)
		}
	}
}

func TestTuningIsAcceptedWithWarnings(t *testing.T) {
	tuning := settings{"scan.startup.mode": "earliest-offset", "properties.group.id": "g", "properties.acks": "1",
		"sink.buffer-flush.interval": "1 s"}
	silent := settings{"properties.bootstrap.servers": "PLAINTEXT://127.0.0.1:1, [::1]:2", "value.json.fail-on-missing-field": "false"}
	_, warnings, err := define(keyed, somewhere, upserts, tuning, silent)
	if err != nil || len(warnings) != len(tuning) {
		t.Errorf("got %v, %v", warnings, err)
	}
}
