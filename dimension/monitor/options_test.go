package monitor

import (
	"cmp"
	"strings"
	"testing"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/kafkatable"
)

func TestBadOptionsNameTheFix(t *testing.T) {
	for _, c := range []struct{ key, value, want string }{
		{"tables", "", "'tables' is required"},
		{"tables", "*", ".* for any text"},
		{"tables", "a)|(b", "regular expression"},
		{"table", "users", "tables"},
		{"exclude-columns", "[", "regular expression"},
		{"url", "jdbc:mysql://localhost", "names no database"},
		{"refresh-interval", "0", "above zero"},
		{"lookup.cache", "PARTIAL", "FULL"},
		{"topic", "shop.{tabel}", "{table}"},
		{"topic", "", "{table}"},
		{"topic", strings.Repeat("x", 240) + "{table}", "249"},
		{"properties.bootstrap.servers", "kafka", "host:port"},
		{"properties.bootstrap.server", "localhost:1", "properties.bootstrap.servers"},
		{"value.fromat", "csv", "value.format"},
		{"key.format", "avro", "json"},
		{"format", "json", "'key.format' and 'value.format'"},
	} {
		values := map[string]string{
			"url": "jdbc:mysql://localhost/shop", "username": "reader", "tables": ".*",
			"topic": "{table}", "properties.bootstrap.servers": "localhost:1",
		}
		values[c.key] = c.value
		options := connector.NewOptions(values)
		m, err := Factory(connector.Definition{Options: options})
		if err == nil {
			_ = m.Close()
		}
		_, optionErr := options.Check()
		if err = cmp.Or(optionErr, err); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("'%s' = '%s' gives %v, want %q", c.key, c.value, err, c.want)
		}
	}
}

func TestSpelledNamesAreLegalAndDistinct(t *testing.T) {
	long := strings.Repeat("n", 63)
	for _, topics := range []template{"{table}", "a.{table}.{table}", template(strings.Repeat("x", 230) + "{table}")} {
		seen := map[string]bool{}
		for _, name := range []string{".", "..", "a b", "a_b", "a$b", "表", "里", long + "1", long + "2"} {
			topic := topics.fill(topics.spell(name))
			if !kafkatable.IsTopic(topic) || seen[topic] {
				t.Errorf("%q gets the topic %q", name, topic)
			}
			seen[topic] = true
		}
	}
}
