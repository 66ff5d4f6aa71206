package split

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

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
