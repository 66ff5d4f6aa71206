// Package monitor is the connector behind CREATE MONITOR: it finds MySQL tables by pattern, and gives each a Kafka topic.
package monitor

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/joinery/joinery/changelog/kafka"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql"
	"github.com/joinery/joinery/internal/kafkatable"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// labelColumn tells tables apart in a topic that they share.
const labelColumn = "_table"

// Factory is a connector.MonitorFactory. Its members need the connectors 'upsert-kafka' and 'jdbc' or 'mysql-cdc'.
func Factory(def connector.Definition) (connector.Monitor, error) { return Over(mysql.Monitor, def) }

// Over is Factory for the tables that another monitor finds.
func Over(find connector.MonitorFactory, def connector.Definition) (connector.Monitor, error) {
	tables, err := find(def)
	if err != nil {
		return nil, err
	}
	options := def.Options
	keys := sinkKeys(options)
	topic, sends := options.Lookup("topic")
	if !sends {
		for _, key := range keys {
			options.NoEffect(key, "without 'topic'")
		}
		return tables, nil
	}
	m := &monitor{Monitor: tables, topics: template(topic), inherited: keys, fixed: map[string]string{"connector": "upsert-kafka"}}
	for _, key := range []string{"key.format", "value.format"} {
		if !slices.Contains(keys, key) {
			m.fixed[key] = "json"
		}
	}
	m.topics.check(options)
	if err := m.checkSink(def); err != nil {
		_ = tables.Close()
		return nil, err
	}
	return m, nil
}

// sinkKeys reads and lists the options that are passed on to the sinks.
func sinkKeys(options *connector.Options) []string {
	var keys []string
	for _, prefix := range []string{"format", "key.", "properties.", "sink.", "value."} {
		keys = append(keys, options.Keys(prefix)...)
	}
	// Asking for the common ones makes them suggestions for a misspelling.
	options.Given("properties.bootstrap.servers", "key.format", "value.format")
	return options.Given(keys...)
}

// monitor adds a sink to each table.
type monitor struct {
	connector.Monitor
	topics    template
	inherited []string
	fixed     map[string]string
}

// checkSink defines a sink for no table, so that a bad option is refused now and not with each table.
func (m *monitor) checkSink(def connector.Definition) error {
	outer, values := def.Options, maps.Clone(m.fixed)
	for _, key := range m.inherited {
		values[key] = outer.String(key, "")
	}
	delete(values, "connector")
	values["topic"] = "any"
	def.Options = connector.NewOptions(values)
	def.Options.ResolvePath = outer.ResolvePath
	table, err := kafka.UpsertFactory.Open(def)
	if err != nil {
		return err
	}
	warnings, err := def.Options.Check()
	for _, warning := range warnings {
		outer.Warn(warning)
	}
	if closeErr := table.Sink.Close(); closeErr != nil {
		return errors.Join(err, closeErr)
	}
	return err
}

func (m *monitor) List(ctx context.Context) ([]connector.Member, error) {
	members, err := m.Monitor.List(ctx)
	names := make(map[string]bool, len(members))
	for _, member := range members {
		names[member.Name] = true
	}
	for i := range members {
		if member := &members[i]; member.Err == nil {
			member.Err = m.addSink(member, names)
		}
	}
	return members, err
}

func (m *monitor) addSink(member *connector.Member, names map[string]bool) error {
	sink := &connector.Derived{Inherit: slices.Clone(m.inherited), Set: maps.Clone(m.fixed)}
	if m.topics.isShared() {
		if member.Schema.Keyed() && slices.Contains(row.Names(member.Schema.Columns), labelColumn) {
			return problem.New(problem.BadSQL, "%s has a column %s, which a shared topic needs for the table's name; "+
				"put %s in 'topic', or match the column with 'exclude-columns'", row.QuoteName(member.Name), labelColumn, placeholder)
		}
		sink.Inherit, member.Label = append(sink.Inherit, "topic"), labelColumn
	} else {
		spelled := m.topics.spell(member.Name)
		if spelled != member.Name && names[spelled] {
			return problem.New(problem.BadSQL, "%s would have the same topic as %s; rename one, or leave it out of 'tables'",
				row.QuoteName(member.Name), row.QuoteName(spelled))
		}
		sink.Set["topic"] = m.topics.fill(spelled)
	}
	member.Sink = sink
	return nil
}

const (
	placeholder = "{table}"
	// hashLength is that of the ending which keeps a respelled name apart from all others.
	hashLength = 17
)

var notInTopics = regexp.MustCompile(`[^A-Za-z0-9._-]`)

// template is the option 'topic'.
type template string

func (t template) isShared() bool { return !strings.Contains(string(t), placeholder) }

func (t template) fill(table string) string { return strings.ReplaceAll(string(t), placeholder, table) }

func (t template) check(options *connector.Options) {
	if !kafkatable.IsTopic(t.fill(strings.Repeat("x", hashLength))) {
		options.Fail("topic", "is '%s', but must be up to %d letters, digits, dots, hyphens and underscores, "+
			"with %s (counted as %d) where a table's name goes", t, kafkatable.MaxTopicBytes, placeholder, hashLength)
	}
}

// spell returns what stands for a table in its topic. That never depends on which other tables exist.
func (t template) spell(table string) string {
	if kafkatable.IsTopic(t.fill(table)) {
		return table
	}
	room := (kafkatable.MaxTopicBytes-len(t.fill("")))/strings.Count(string(t), placeholder) - hashLength
	legal, hash := notInTopics.ReplaceAllString(table, "_"), sha256.Sum256([]byte(table))
	return fmt.Sprintf("%s-%x", legal[:min(room, len(legal))], hash[:hashLength/2])
}
