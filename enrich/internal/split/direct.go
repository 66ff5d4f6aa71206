package split

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/dialect"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/enrich/internal/statement"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/row"
)

// The job reads a Kafka table's own topic only where it waits for that table's watermark, since the replicas would
// mix the partitions. Flink then decodes the records, and it reads fewer spellings than Joinery. It stops at most
// of the others. The rest it would take for NULL or false, so the job looks for those, and stops there too.

func (s *splitter) readsDirectly(r *catalog.Relation) bool {
	return r.Kind.IsTable() && IsOnKafka(r) && s.clocks.awaited[r.Name]
}

func (s *splitter) readDirectly(table *catalog.Relation) error {
	options, err := flinkKafkaOptions(table)
	if err != nil {
		return err
	}
	const advice = "have an INSERT with no state copy the rows to a topic of plain JSON, and read that"
	lead := "it waits for the watermark of " + table.Name + ", so Flink reads that topic itself"
	if _, format := valueFormat(options); table.Link.Traits.Retracts {
		return fmt.Errorf("%s, and does not read '%s' as Joinery does; use a lookup or a live join, or an 'upsert-kafka' topic", lead, format)
	}
	for _, key := range slices.Sorted(maps.Keys(options)) {
		if strings.HasSuffix(key, "epoch-unit") || (strings.HasSuffix(key, "ignore-parse-errors") && strings.EqualFold(options[key], "true")) {
			return fmt.Errorf("%s, and does not heed '%s' as Joinery does; %s", lead, key, advice)
		}
	}
	if !isUpsertTopic(table) {
		s.Job.Outside = append(s.Job.Outside, table.Name)
		if err := s.startFromGroup(table, options); err != nil {
			return fmt.Errorf("%s, and %w", lead, err)
		}
	} else if options["scan.startup.mode"] == "earliest-offset" {
		delete(options, "scan.startup.mode") // Flink's upsert-kafka has no other
	}
	s.Job.Tables = append(s.Job.Tables, replica.Table{Options: options})
	s.Consumed[table.Name] = table.Kind != catalog.Stream
	s.logic = append(s.logic, options["topic"], options["topic-pattern"])
	s.logicOf[table.Name] = options["topic"] + options["topic-pattern"]
	return nil
}

// startFromGroup has the job begin at offsets that the replicas commit to a group. In any other mode Flink overrides
// 'auto.offset.reset', and so passes over lost records; and it finds the latest offsets only when the job starts.
func (s *splitter) startFromGroup(table *catalog.Relation, options map[string]string) error {
	const mode, millis, reset = "scan.startup.mode", "scan.startup.timestamp-millis", "properties.auto.offset.reset"
	switch strings.ToLower(options[mode]) {
	case "specific-offsets":
		return errors.New("from 'specific-offsets' it would pass over lost records; commit those offsets to a group and use 'group-offsets', or use 'timestamp'")
	case "", "group-offsets":
		if strings.EqualFold(options[reset], "latest") {
			return fmt.Errorf("for a group with no offsets it would miss the records that come before the job starts; set '%s' to 'latest-offset'", mode)
		}
		return nil
	}
	group := "joinery." + s.fleet + ".start." + replica.Digest(table.Name, options[mode], options[millis])[:8]
	s.Job.Starts = append(s.Job.Starts, replica.StartGroup{Table: table.Name, Group: group, Options: maps.Clone(options), Cluster: cluster(table.Options)})
	delete(options, millis)
	options[mode], options[GroupOption] = "group-offsets", group
	options[reset] = cmp.Or(options[reset], "none")
	options["properties.commit.offsets.on.checkpoint"] = "false" // a restored job asks the group about each partition that has had no record
	return nil
}

func (s *splitter) finishDirectInput(input *jobInput) error {
	table := *input.Relation
	table.Columns = slices.Clone(table.Columns)
	in := s.dialectInput(&catalog.QueryDefinition{Zone: s.first.Statement.Zone})
	for i, column := range table.Columns {
		if column.Expr == "" {
			continue
		}
		text, err := dialect.Computed(in, table.Name, column.Expr)
		if err != nil {
			return fmt.Errorf("its column %s is computed by Flink: %s", column.Name, problem.From(err, problem.Unsupported).Detail)
		}
		table.Columns[i].Expr = text
	}
	mark, err := watermarkOn(input.Relation, eventTime(input.Relation))
	if err != nil {
		return err
	}
	timing, err := s.timing(input, mark)
	lines := slices.Concat(table.ColumnLines(&table.Declared, nil), timing, catalog.KeyLines(catalog.KeyNames(&table.Declared)))
	s.Job.Tables[input.index].Head = jobTableHead(table.Name, lines)
	s.checkSpellings(&table, s.Job.Tables[input.index].Options)
	return err
}

// checkSpellings has the job read a JSON topic a second time, as text, and fail on a record that Flink would misread.
func (s *splitter) checkSpellings(table *catalog.Relation, options map[string]string) {
	if _, format := valueFormat(options); format != "json" {
		return
	}
	metadata := table.MetadataKeys()
	fields := nestedFields(slices.DeleteFunc(slices.Clone(table.Declared.Columns), func(c row.Column) bool { return metadata[c.Name] != "" }))
	var tests []string
	for _, field := range fields {
		tests = append(tests, misreadings(table.Name, field, fields)...)
	}
	if tests == nil {
		return
	}
	raw := map[string]string{"connector": flinkKafka, "format": "raw", "properties.commit.offsets.on.checkpoint": "false"}
	for key, value := range options {
		if statement.HasAnyPrefix(key, []string{"topic", "properties.", "scan.startup.", "scan.bounded.", "scan.topic-"}) {
			raw[key] = cmp.Or(raw[key], value)
		}
	}
	if isUpsertTopic(table) {
		raw["scan.startup.mode"] = "earliest-offset"
	}
	text, checked := generatedPrefix+"text_"+table.Name, generatedPrefix+"checked_"+table.Name
	s.Job.Tables = append(s.Job.Tables,
		replica.Table{Head: jobTableHead(text, []string{"`json` STRING"}), Options: raw},
		replica.Table{Head: jobTableHead(checked, []string{"`ok` INT"}), Options: map[string]string{"connector": "blackhole"}})
	// This is left out of the job's logic, since it changes with every column.
	s.Job.Inserts = append(s.Job.Inserts, fmt.Sprintf("INSERT INTO %s SELECT CAST(CASE\n  %s\n  ELSE '1' END AS INT) FROM %s",
		row.QuoteName(checked), strings.Join(tests, "\n  "), row.QuoteName(text)))
}

// nestedFields lists some columns, and the fields of every ROW within them.
func nestedFields(columns []row.Column) (fields []row.Column) {
	for _, column := range columns {
		fields = append(append(fields, column), nestedFields(column.Type.Fields)...)
	}
	return fields
}

// misreadings gives a WHEN for each spelling of a field that Joinery reads, and that Flink would misread without failing.
func misreadings(table string, field row.Column, all []row.Column) (tests []string) {
	matches := func(pattern string) string { return "REGEXP(`json`, " + sql.Quote(pattern) + ")" }
	add := func(condition, format string) {
		tests = append(tests, "WHEN "+condition+" THEN "+sql.Quote(fmt.Sprintf("a record of %s "+format, table, field.Name)))
	}
	exact, loose := `"`+regexp.QuoteMeta(field.Name)+`"\s*:\s*`, loosePattern(field.Name)
	hasTwin := slices.ContainsFunc(all, func(other row.Column) bool { return other.Name != field.Name && loosePattern(other.Name) == loose })
	if utf8.RuneCountInString(field.Name) > 1 && !hasTwin {
		add("NOT "+matches(exact)+" AND "+matches(loose), "spells the field %s otherwise, and Flink needs it exact; declare a column of that spelling")
	}
	switch t := field.Type; t.Kind {
	case row.KindBoolean:
		add(matches(exact+`(?i:1|"\s*(1|t|y|yes|on)\s*")`), "spells true otherwise in the field %s; declare it as STRING")
	case row.KindDecimal:
		add(matches(fmt.Sprintf(`%s"?-?[1-9]\d{%d}`, exact, t.Precision-t.Scale)), "has too many digits in the field %s; declare a wider DECIMAL")
	}
	return tests
}

// loosePattern matches the JSON keys that fill a column: those that differ only in case, underscores and spaces.
func loosePattern(name string) string {
	const filler = `[_ ]*`
	pattern := `(?iu)"`
	if strings.HasPrefix(name, "_") {
		pattern += "_" + filler
	}
	for _, r := range strings.ToLower(name) {
		if r != '_' && r != ' ' {
			pattern += regexp.QuoteMeta(string(r)) + filler
		}
	}
	return pattern + `"\s*:`
}
