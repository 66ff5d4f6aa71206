package debezium

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/row"
)

// Debezium writes decimals and times in forms of its own. A row is rewritten with those as plain text, by its
// schema or else by the declared types, and is then read as any other JSON is.

// conversions is what the table's options say of those forms.
type conversions struct {
	// prefix starts the names of the format's options.
	prefix string
	// decimals is the connector's decimal.handling.mode, if the table states it.
	decimals     string
	hasEpochUnit bool
	nullsBad     bool
}

const decimalsOption = "decimal-handling-mode"

// rereadAdvice follows advice to change a table, which does not bring back a record that was set aside.
const rereadAdvice = "; that holds for later records, so to read this one, drop the table and create it again with 'scan.startup.mode' = 'earliest-offset'"

func readConversions(o format.Options) conversions {
	s := conversions{prefix: o.Prefix, nullsBad: o.Settings.NullBad}
	if _, ok := o.Lookup(o.Prefix + decimalsOption); ok {
		s.decimals = o.Choice(o.Prefix+decimalsOption, "precise", "precise", "string", "double")
	}
	_, s.hasEpochUnit = o.Lookup(o.Prefix + decode.EpochUnit.Option)
	return s
}

// A target is a declared type, ready to have values converted for it.
type target struct {
	*row.Type
	// columns, match and fields are a ROW's, and element is an ARRAY's or a MAP's.
	columns []row.Column
	match   func(name string) int
	fields  []*target
	element *target
}

func newRowTarget(columns []row.Column) *target {
	return newTarget(&row.Type{Kind: row.KindRow, Fields: columns})
}

func newTarget(declared *row.Type) *target {
	t := &target{Type: declared}
	switch declared.Kind {
	case row.KindRow:
		t.columns, t.match = declared.Fields, decode.FieldMatcher(declared.Fields)
		for i := range declared.Fields {
			t.fields = append(t.fields, newTarget(&declared.Fields[i].Type))
		}
	case row.KindArray, row.KindMap:
		t.element = newTarget(declared.Elem)
	}
	return t
}

// A converter rewrites the rows of one reader.
type converter struct {
	conversions
	schemas schemaCache
	// connector names the kind of database that the current record is from, if it says.
	connector string
}

// convertRow also lists the columns whose value is unavailable, which it makes null.
func (c *converter) convertRow(object gjson.Result, t *target, schema *connectSchema) (_ gjson.Result, unavailable []int, err error) {
	if !object.IsObject() {
		return object, nil, nil
	}
	text := append(make([]byte, 0, len(object.Raw)+32), '{')
	object.ForEach(func(name, value gjson.Result) bool {
		i := t.match(name.Str)
		if i < 0 {
			return true
		}
		text = appendName(text, name)
		if isUnavailable(value) {
			text, unavailable = append(text, "null"...), append(unavailable, i)
		} else if text, err = c.appendValue(text, value, t.fields[i], schema.part(name.Str)); err != nil {
			err = fmt.Errorf("field %s: %w", t.columns[i].Name, err)
		}
		return err == nil
	})
	return gjson.Result{Type: gjson.JSON, Raw: row.Bytes(append(text, '}')).Text()}, unavailable, err
}

// appendName starts the next part of the object or array that dst ends in.
func appendName(dst []byte, name gjson.Result) []byte {
	if last := dst[len(dst)-1]; last != '{' && last != '[' {
		dst = append(dst, ',')
	}
	if name.Type != gjson.String {
		return dst
	}
	return append(append(dst, name.Raw...), ':')
}

func (c *converter) appendValue(dst []byte, value gjson.Result, t *target, schema *connectSchema) ([]byte, error) {
	if value.Type == gjson.JSON && (t.match != nil || t.element != nil) {
		return c.appendParts(dst, value, t, schema)
	}
	plain, err := c.plainText(value, t.Type, schema)
	switch {
	case err != nil && c.nullsBad:
		return append(dst, "null"...), nil
	case plain == "":
		return append(dst, value.Raw...), err
	}
	return strconv.AppendQuote(dst, plain), nil
}

func (c *converter) appendParts(dst []byte, nested gjson.Result, t *target, schema *connectSchema) (_ []byte, err error) {
	brackets := "[]"
	if nested.IsObject() {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	nested.ForEach(func(name, value gjson.Result) bool {
		part := t.element
		if t.match != nil {
			if i := t.match(name.Str); i >= 0 {
				part = t.fields[i]
			}
		}
		dst = appendName(dst, name)
		if part == nil {
			dst = append(dst, value.Raw...)
		} else {
			dst, err = c.appendValue(dst, value, part, schema.part(name.Str))
		}
		return err == nil
	})
	return append(dst, brackets[1]), err
}

// plainText spells a value as any event would. It is empty for one that is to be read as it is.
func (c *converter) plainText(value gjson.Result, t *row.Type, schema *connectSchema) (string, error) {
	switch {
	case value.Type == gjson.Null:
		return "", nil
	case t.Kind.IsNumeric():
		return c.plainNumber(value, t, schema)
	case t.Kind == row.KindDate, t.Kind == row.KindTime, t.Kind.IsTimestamp():
		return c.plainTime(value, t, schema)
	case !t.Kind.IsText() || schema == nil:
		return "", nil
	case schema.name == connectDecimal, schema.name == variableDecimal:
		return c.plainNumber(value, t, schema)
	case value.Type == gjson.Number:
		return c.plainTime(value, t, schema)
	}
	return "", nil
}

// unavailableText is what Debezium sends in place of a large value that an update left alone.
const unavailableText = "__debezium_unavailable_value"

// unavailableForms has it as text, bytes in both encodings, an hstore, and the UUID that is made from it.
var unavailableForms = []string{
	unavailableText, base64.StdEncoding.EncodeToString([]byte(unavailableText)), hex.EncodeToString([]byte(unavailableText)),
	fmt.Sprintf("{%[1]q:%[1]q}", unavailableText), "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
}

func isUnavailable(value gjson.Result) bool {
	if value.Type != gjson.JSON {
		return slices.Contains(unavailableForms, value.Str)
	}
	if value.IsObject() {
		return value.Get(unavailableText).Str == unavailableText
	}
	items := value.Array()
	isByte := func(item gjson.Result, b byte) bool { return item.Num == float64(b) }
	return (len(items) == 1 && slices.Contains(unavailableForms, items[0].Str)) || slices.EqualFunc(items, []byte(unavailableText), isByte)
}

// A connectSchema is what Kafka Connect's JSON schema says of a value. Nil stands for one that is not known.
type connectSchema struct {
	// kind is how the value is written, such as int64 or bytes, and name what it means, such as io.debezium.time.Date.
	kind, name string
	scale      int64
	fields     map[string]*connectSchema
	// element is that of an array's items or a map's values.
	element *connectSchema
}

func newConnectSchema(written gjson.Result) *connectSchema {
	if !written.IsObject() {
		return nil
	}
	s := &connectSchema{kind: written.Get("type").Str, name: written.Get("name").Str, scale: written.Get("parameters.scale").Int()}
	switch s.kind {
	case "array":
		s.element = newConnectSchema(written.Get("items"))
	case "map":
		s.element = newConnectSchema(written.Get("values"))
	case "struct":
		s.fields = map[string]*connectSchema{}
		for _, field := range written.Get("fields").Array() {
			s.fields[field.Get("field").Str] = newConnectSchema(field)
		}
	}
	return s
}

// part returns the schema of a struct's field, or of any part of an array or a map.
func (s *connectSchema) part(name string) *connectSchema {
	switch {
	case s == nil:
		return nil
	case s.element != nil:
		return s.element
	}
	return s.fields[name]
}

// maxCachedSchemas bounds a schemaCache, which is emptied when it is full.
const maxCachedSchemas = 64

// A schemaCache spares parsing the schema that every record repeats.
type schemaCache map[string]*connectSchema

func (c *schemaCache) parse(written gjson.Result) *connectSchema {
	if !written.IsObject() {
		return nil
	}
	if schema, ok := (*c)[written.Raw]; ok {
		return schema
	}
	if *c == nil || len(*c) >= maxCachedSchemas {
		*c = schemaCache{}
	}
	text := strings.Clone(written.Raw) // or it would hold on to a whole fetch
	(*c)[text] = newConnectSchema(gjson.Parse(text))
	return (*c)[text]
}
