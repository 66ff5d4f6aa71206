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
		schema = b.scalarOf(t).with(t.String(), "description")
	}
	if !t.NotNull {
		schema = append(schema, member{"nullable", true})
	}
	return schema
}

func (b *builder) scalarOf(t *row.Type) object {
	if b.QuoteNumbers && (t.Kind == row.KindBigInt || t.Kind == row.KindDecimal) {
		return object{{"type", "string"}}
	}
	switch t.Kind {
	case row.KindBoolean:
		return object{{"type", "boolean"}}
	case row.KindTinyInt:
		return append(scalar("integer", "int32"), member{"minimum", math.MinInt8}, member{"maximum", math.MaxInt8})
	case row.KindSmallInt:
		return append(scalar("integer", "int32"), member{"minimum", math.MinInt16}, member{"maximum", math.MaxInt16})
	case row.KindInt:
		return scalar("integer", "int32")
	case row.KindBigInt:
		return scalar("integer", "int64")
	case row.KindFloat:
		return scalar("number", "float")
	case row.KindDouble:
		return scalar("number", "double")
	case row.KindDecimal:
		return object{{"type", "number"}, {"x-go-type", "json.Number"}} // or oapi-codegen would take a float32
	case row.KindBinary, row.KindVarbinary:
		return scalar("string", "byte")
	case row.KindDate:
		return scalar("string", "date")
	case row.KindTimestampLTZ:
		return scalar("string", "date-time")
	default:
		return object{{"type", "string"}}
	}
}

func scalar(kind, format string) object { return object{{"type", kind}, {"format", format}} }
