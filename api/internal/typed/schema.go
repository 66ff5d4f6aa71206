package typed

import (
	"math"
	"slices"

	"github.com/joinery/joinery/row"
)

// record describes columns as an object. The types of nested rows are named after owner.
func (b *builder) record(owner string, columns []row.Column, isComputed func(row.Column) bool) object {
	properties, required, fields := object{}, []string{}, namespace{}
	for _, column := range columns {
		field, marks := fields.claim(identifier(column.Name)), object{}
		if isComputed(column) {
			column.Type.NotNull, marks = false, object{{"readOnly", true}} // one whose expression fails is NULL
		}
		if column.Type.NotNull {
			required = append(required, column.Name)
		}
		schema := b.value(owner+field, &column.Type)
		if column.Type.Kind == row.KindRow { // what stands beside a $ref is ignored
			schema = object{{"type", "object"}, {"nullable", !column.Type.NotNull}, {"allOf", []any{schema}}}
		}
		properties = append(properties, member{column.Name, slices.Concat(schema, marks, object{{"x-go-name", field}})})
	}
	schema := object{{"type", "object"}, {"properties", properties}}
	if len(required) > 0 {
		schema = append(schema, member{"required", required})
	}
	return schema
}

// value describes the JSON of a SQL type. A ROW becomes a schema of its own, under the given name.
func (b *builder) value(name string, t *row.Type) object {
	var schema object
	switch t.Kind {
	case row.KindRow:
		name = b.names.claim(name[:min(len(name), 2*maxIdentifier)])
		fields := b.record(name, t.Fields, func(row.Column) bool { return false })
		return b.define(name, fields.with(!t.NotNull, "nullable"))
	case row.KindArray:
		schema = object{{"type", "array"}, {"items", b.value(singular(name), t.Elem)}}
	case row.KindMap:
		schema = object{{"type", "object"}, {"additionalProperties", b.value(singular(name), t.Elem)}}
	case row.KindMultiset:
		schema = object{{"type", "object"}, {"additionalProperties", scalar("integer", "int32")}}
	default:
		schema = scalars[t.Kind]
		if schema == nil || b.QuoteNumbers && (t.Kind == row.KindBigInt || t.Kind == row.KindDecimal) {
			schema = object{{"type", "string"}}
		}
		schema = schema.with(t.String(), "description")
	}
	if !t.NotNull {
		schema = append(schema, member{"nullable", true})
	}
	return schema
}

// scalars describes each kind of scalar that is more than a plain string.
var scalars = map[row.Kind]object{
	row.KindBoolean:      {{"type", "boolean"}},
	row.KindTinyInt:      append(scalar("integer", "int32"), member{"minimum", math.MinInt8}, member{"maximum", math.MaxInt8}),
	row.KindSmallInt:     append(scalar("integer", "int32"), member{"minimum", math.MinInt16}, member{"maximum", math.MaxInt16}),
	row.KindInt:          scalar("integer", "int32"),
	row.KindBigInt:       scalar("integer", "int64"),
	row.KindFloat:        scalar("number", "float"),
	row.KindDouble:       scalar("number", "double"),
	row.KindDecimal:      {{"type", "number"}, {"x-go-type", "json.Number"}}, // or oapi-codegen would take a float32
	row.KindBinary:       scalar("string", "byte"),
	row.KindVarbinary:    scalar("string", "byte"),
	row.KindDate:         scalar("string", "date"),
	row.KindTimestampLTZ: scalar("string", "date-time"),
}

func scalar(kind, format string) object { return object{{"type", kind}, {"format", format}} }
