package split

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/enrich/internal/statement"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/row"
)

// An updating view returns through an upsert topic. Its key there is one text, since a topic's may hold no NULL.
// A view with no key is keyed by all its columns, and counts the copies of each row.
const (
	resultKey    = generatedPrefix + "key"
	resultCopies = generatedPrefix + "copies"
)

const transactionPrefixOption = "sink.transactional-id-prefix"

// moveView has Flink run a view and write it to a topic, which the replicas show under the view's name.
func (s *splitter) moveView(view *catalog.Relation) error {
	if err := s.defineInJob(view, view.Name); err != nil {
		return err
	}
	name, names, from := generatedPrefix+"result_"+view.Name, row.Names(view.Stored.Columns), row.QuoteName(view.Name)
	schema, items := row.Schema{}, make([]string, len(names))
	for i, column := range view.Stored.Columns {
		schema.Columns = append(schema.Columns, row.Column{Name: column.Name, Type: column.Type.Nullable()})
		items[i] = row.QuoteName(column.Name)
		if column.Type.Kind.IsTimestamp() { // a sink takes at most one time attribute
			items[i] = fmt.Sprintf("CAST(%s AS %s)", items[i], column.Type)
		}
	}
	mirror, options := row.QuoteName(name), map[string]string{}
	if view.Updates().Possible {
		key := catalog.KeyNames(view.Stored)
		if !view.Stored.Keyed() {
			key = names
			items = append(items, "COUNT(*)")
			from += " GROUP BY " + catalog.QuoteAll(names)
			schema.Columns = append(schema.Columns, row.Column{Name: resultCopies, Type: row.BigIntType})
			if view.Statement.TTL > 0 { // or the count of a row's copies would be forgotten
				items[0] = "/*+ STATE_TTL(" + sql.Quote(view.Name) + " = '0 d') */ " + items[0]
			}
			mirror += fmt.Sprintf(" CROSS JOIN UNNEST(SPLIT(REPEAT('x,', CAST(%s AS INT) - 1) || 'x', ',')) AS %[1]s_ (%[1]s_)", resultCopies)
		}
		items = append(items, "'[]'")
		if len(key) > 0 {
			items[len(items)-1] = keyAsArray(view, key)
		}
		schema.Key = []int{len(schema.Columns)}
		schema.Columns = append(schema.Columns, row.Column{Name: resultKey, Type: row.Type{Kind: row.KindVarchar, NotNull: true}})
		options["connector"] = replica.Connector
	}
	topic := s.addTopic(name, replica.Flink, &schema, view)
	topic.Unique = view.Stored.Key
	remote := remoteOf(view)
	remote.Result, remote.Schema = name, new(catalog.Declaration(*view.Stored))
	s.OnFlink[view.Name] = remote
	s.Generated[name] = true
	lines := new(catalog.Definition).TableLines(&schema, nil)
	s.mirrors = append(s.mirrors, catalog.TableHead("CREATE TABLE", name, lines)+withClause(options),
		fmt.Sprintf("CREATE VIEW %s AS SELECT %s FROM %s", row.QuoteName(view.Name), catalog.QuoteAll(names), mirror))
	s.writeInJob(name, lines, s.kafkaSinkOptions(name, keepOrder(view, ownOptions(topic)), schema.Keyed()), true)
	s.addInsert(fmt.Sprintf("INSERT INTO %s SELECT %s FROM %s", row.QuoteName(name), catalog.Listed(items), from))
	return nil
}

// keyAsArray spells some of a view's columns as one JSON text. Dates, times and floats are cast to text first, since
// JSON_ARRAY takes no date or time, and drops the sign of a zero.
func keyAsArray(r *catalog.Relation, names []string) string {
	items := make([]string, len(names))
	for i, name := range names {
		items[i] = row.QuoteName(name)
		if kind := r.Stored.Columns[slices.Index(row.Names(r.Stored.Columns), name)].Type.Kind; kind == row.KindDate || kind == row.KindTime || kind.IsFloating() {
			items[i] = "CAST(" + items[i] + " AS STRING)"
		}
	}
	return "JSON_ARRAY(" + catalog.Listed(items) + " NULL ON NULL)"
}

// moveInsert has Flink write a sink. A query that needs no state runs on the replicas, and Flink only copies its rows.
func (s *splitter) moveInsert(sink *catalog.Relation) error {
	refusal := func(cause error) error {
		return problem.New(problem.Unsupported, "the INSERT into %s cannot move to Flink: %s", sink.Name, cause)
	}
	options, err := flinkSinkOptions(sink)
	if err := cmp.Or(err, checkColumnTypes(sink)); err != nil {
		return refusal(err)
	}
	var columns []row.Column
	for _, name := range sink.StoredInDeclaredOrder() {
		columns = append(columns, sink.Stored.Columns[slices.Index(row.Names(sink.Stored.Columns), name)])
	}
	def := sink.Statement
	view, err := s.generateView(generatedPrefix+"into_"+sink.Name, statement.UnionBranch(def.SQL, catalog.Identifiers(def.Names), columns), def)
	if err != nil {
		return err
	}
	if view.Source.Streamed {
		s.keepOnReplicas(view)
		s.Topics[view.Name].What = "the INSERT into " + sink.Name
		err = s.readInJob(view, true)
	} else {
		err = s.defineInJob(view, sink.Name)
	}
	if err != nil {
		return err
	}
	unique := view.Query.IsUniqueIn(keyPlaces(sink, columns))
	if err := checkExpiryInto(sink, view, unique); err != nil {
		return refusal(err)
	}
	if options["key.format"] != "" && !unique { // a key's last record is the one that counts
		s.keepInOrder(view)
	}
	if IsOnKafka(sink) {
		written := replica.Sink{Name: sink.Name, Topic: options["topic"], Cluster: cluster(sink.Options), Upsert: isUpsertTopic(sink)}
		written.Creates = !strings.EqualFold(options["properties.allow.auto.create.topics"], "false")
		if !view.Source.Streamed {
			written.Logic = s.logicOf[view.Name]
			written.Deletes = view.Updates().Possible && (!unique || !keepsEveryGroup(view))
		}
		s.Job.Sinks = append(s.Job.Sinks, written)
		options = s.kafkaSinkOptions(sink.Name, keepOrder(view, options), written.Upsert)
	}
	s.OnFlink[sink.Name] = remoteOf(sink)
	if err := s.writeSink(sink, view, options); err != nil {
		return refusal(err)
	}
	return nil
}

// keepsEveryGroup reports whether a view is a GROUP BY from which no row ever goes.
func keepsEveryGroup(r *catalog.Relation) bool {
	keeps, passesOn := r.Query.KeepsEveryGroup()
	return keeps || (passesOn && r.Inputs[0].Query != nil && keepsEveryGroup(r.Inputs[0]))
}

// keyPlaces returns where a sink's primary key is among some columns.
func keyPlaces(r *catalog.Relation, columns []row.Column) (places []int) {
	for _, name := range catalog.KeyNames(r.Stored) {
		places = append(places, slices.Index(row.Names(columns), name))
	}
	return places
}

func flinkSinkOptions(r *catalog.Relation) (map[string]string, error) {
	switch name := r.Link.Connector; {
	case IsOnKafka(r):
		return flinkKafkaOptions(r)
	case name == "print", name == "blackhole":
		return map[string]string{"connector": name}, nil
	default:
		return nil, fmt.Errorf("the job writes only to Kafka, and this is a '%s' table; write a topic, and have a server of its own copy that", name)
	}
}

func (s *splitter) addInsert(statement string) {
	s.Job.Inserts = append(s.Job.Inserts, statement)
	s.logic = append(s.logic, statement)
}

// keepOrder gives a sink of updates one writer, unless its query surely has a task for each. Where their counts
// differ, as after a global aggregate, Flink's Kafka connector deals a key's changes among the writers, out of order.
func keepOrder(view *catalog.Relation, options map[string]string) map[string]string {
	if view.Updates().Possible && view.Source.Grouped {
		delete(options, "sink.parallelism")
	} else if view.Updates().Possible {
		options["sink.parallelism"] = "1"
	}
	return options
}

// kafkaSinkOptions completes a Kafka sink's options. It writes in transactions, or a replay could leave keys that are no longer there.
func (s *splitter) kafkaSinkOptions(name string, options map[string]string, upsert bool) map[string]string {
	delete(options, "sink.semantic")
	options["sink.delivery-guarantee"] = "exactly-once"
	defaults := map[string]string{
		transactionPrefixOption:             "joinery." + s.fleet + "." + replica.Digest(name)[:8],
		"properties.transaction.timeout.ms": "900000", // the most that a broker allows by default
	}
	if upsert { // joins the two halves of an update
		defaults["sink.buffer-flush.max-rows"], defaults["sink.buffer-flush.interval"] = "10000", "1 s"
	}
	if prefix, format := valueFormat(options); strings.HasSuffix(format, "json") {
		defaults[prefix+"encode.decimal-as-plain-number"] = "true"
	} else if format == "csv" {
		defaults[prefix+"write-bigdecimal-in-scientific-notation"] = "false"
	}
	for key, value := range defaults {
		options[key] = cmp.Or(options[key], value)
	}
	return options
}

// writeInJob defines a sink.
func (s *splitter) writeInJob(name string, lines []string, options map[string]string, own bool) {
	s.Job.Tables = append(s.Job.Tables, replica.Table{Head: jobTableHead(name, lines), Options: options, Own: own})
	s.logic = append(s.logic, options["connector"], options["topic"])
}

// One server writes a row whose key is NULL like any other, but Flink takes no NULL in a PRIMARY KEY. So where a key
// can be NULL, those rows go to the same topic through a second table, whose key is the JSON itself.

// writeSink has the job write a view's rows to one of the script's sinks.
func (s *splitter) writeSink(sink, view *catalog.Relation, options map[string]string) error {
	table := *sink
	table.Declared = catalog.Declaration(sink.Declared)
	for i := range table.Declared.Columns { // one server writes a NULL whatever the column's type says
		table.Declared.Columns[i].Type.NotNull = false
	}
	if !IsOnKafka(sink) || (!isUpsertTopic(sink) && view.Updates().AppendOnly()) {
		table.Declared.Key = nil // nothing is ever replaced by it
	}
	var nullable, present []string
	for _, c := range table.Declared.Key {
		name := table.Declared.Columns[c].Name
		if !view.Stored.Columns[slices.Index(row.Names(view.Stored.Columns), name)].Type.NotNull {
			nullable = append(nullable, name)
			present = append(present, row.QuoteName(name)+" IS NOT NULL")
		}
	}
	insert := fmt.Sprintf("INSERT INTO %s SELECT %s FROM %s", row.QuoteName(sink.Name), catalog.QuoteAll(row.Names(view.Stored.Columns)), row.QuoteName(view.Name))
	s.writeInJob(sink.Name, table.TableLines(&table.Declared, nil), maps.Clone(options), false)
	if nullable == nil {
		s.addInsert(insert)
		return nil
	}
	condition := strings.Join(present, " AND ")
	s.addInsert(insert + " WHERE " + condition)
	key, ok := keyAsJSON(&table, options, view.Statement.Zone)
	if !ok {
		return fmt.Errorf("its key %s can be NULL, which Flink can write only to 'upsert-kafka', in a JSON key of text, integers, dates and timestamps; "+
			"select COALESCE(%[1]s, …) with a value that stands for NULL", nullable[0])
	}
	s.writeNullKeys(&table, view, options, key, condition)
	return nil
}

func (s *splitter) writeNullKeys(table, view *catalog.Relation, options map[string]string, key, present string) {
	names := row.Names(view.Stored.Columns)
	if options["value.fields-include"] == "EXCEPT_KEY" {
		isKey := func(name string) bool { return slices.Contains(catalog.KeyNames(table.Stored), name) }
		names = slices.DeleteFunc(names, isKey)
		table.Columns = slices.DeleteFunc(slices.Clone(table.Columns), func(c catalog.ColumnDefinition) bool { return isKey(c.Name) })
	}
	table.Columns = slices.DeleteFunc(slices.Clone(table.Columns), func(c catalog.ColumnDefinition) bool { return c.Expr != "" })
	maps.DeleteFunc(options, func(key, _ string) bool { return strings.HasPrefix(key, "key.") })
	options["key.format"], options["value.fields-include"] = "raw", "EXCEPT_KEY"
	options[transactionPrefixOption] += ".nulls"
	name := generatedPrefix + "nulls_" + table.Name
	lines := append(table.ColumnLines(&table.Declared, nil), row.QuoteName(resultKey)+" STRING")
	s.writeInJob(name, append(lines, catalog.KeyLines([]string{resultKey})...), options, false)
	items := make([]string, len(names))
	for i, name := range names {
		items[i] = row.QuoteName(name)
	}
	s.addInsert(fmt.Sprintf("INSERT INTO %s SELECT %s FROM %s WHERE NOT (%s)", row.QuoteName(name), catalog.Listed(append(items, key)), row.QuoteName(view.Name), present))
}

// keyAsJSON spells an upsert sink's key as its format would write it. It reports false if it cannot.
func keyAsJSON(r *catalog.Relation, options map[string]string, zone string) (string, bool) {
	if !isUpsertTopic(r) || options["key.format"] != "json" {
		return "", false
	}
	var parts []string
	for _, c := range r.Declared.Key {
		column := r.Declared.Columns[c]
		value, ok := "'null'", true
		if len(r.Declared.Key) > 1 {
			value, ok = valueAsJSON(column, options["key.json.timestamp-format.standard"] == "ISO-8601", zone)
		}
		if !ok {
			return "", false
		}
		field := codec.AppendString(nil, strings.TrimPrefix(column.Name, options["key.fields-prefix"]))
		parts = append(parts, sql.Quote(string(field)+":")+" || "+value)
	}
	return "'{' || " + strings.Join(parts, " || ',' || ") + " || '}'", true
}

func valueAsJSON(column row.Column, iso bool, zone string) (text string, ok bool) {
	name, t := row.QuoteName(column.Name), column.Type
	switch text = "CAST(" + name + " AS STRING)"; {
	case t.Kind.IsText(), t.Kind.IsInteger(), t.Kind == row.KindBoolean:
		text = "JSON_STRING(" + name + ")"
	case t.Kind == row.KindDate:
		text = `'"' || ` + text + ` || '"'`
	case t.Kind == row.KindTimestamp, t.Kind == row.KindTimestampLTZ && (zone == "" || zone == "UTC"):
		if t.Precision > 0 {
			text = `REGEXP_REPLACE(` + text + `, '\.?0*$', '')`
		}
		if iso {
			text = "REPLACE(" + text + ", ' ', 'T')"
		}
		if t.Kind == row.KindTimestampLTZ {
			text += " || 'Z'"
		}
		text = `'"' || ` + text + ` || '"'`
	default:
		return "", false
	}
	return "CASE WHEN " + name + " IS NULL THEN 'null' ELSE " + text + " END", true
}
