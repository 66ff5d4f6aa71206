package debezium

import (
	"strings"

	"github.com/tidwall/gjson"
)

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
