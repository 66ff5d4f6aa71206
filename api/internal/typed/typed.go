// Package typed extends openapi.yaml with operations and schemas for the tables and views of one server.
package typed

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/joinery/joinery"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/row"
)

// tag groups the added operations. Generators name a class after it.
const tag = "pipeline"

// Relation is a table or view, and what the document's reader may do with it.
type Relation struct {
	Name    string
	Kind    enrich.Kind
	Columns []row.Column
	// Posted lists the columns that an event has, which leaves out computed ones. It is nil if no events are taken.
	Posted           []row.Column
	MayPost, MayRead bool
	// Feeds names the views that its events can change. Each must be among the Relations.
	Feeds []string
}

// Operations returns how many operations the relation adds to a document.
func (r Relation) Operations() (count int) {
	if r.MayPost {
		count += 1 + len(r.Feeds)
	}
	if r.MayRead {
		count += 2
	}
	return count
}

// Request says what a document covers.
type Request struct {
	Relations []Relation
	// Allows reports whether to keep a route of openapi.yaml.
	Allows func(route string) bool
	// QuoteNumbers describes the replies to numbers=string.
	QuoteNumbers bool
}

type builder struct {
	Request
	base           object
	names          namespace
	paths, schemas object
}

// Document returns the OpenAPI document, in JSON. The same request always gives the same bytes.
func Document(request Request) ([]byte, error) {
	base, err := parseYAML(joinery.OpenAPI())
	if err != nil {
		return nil, err
	}
	b := &builder{Request: request, base: base, names: namespace{}, paths: object{}, schemas: base.at("components", "schemas")}
	b.reserveNames()
	b.addRelations()
	for _, route := range base.at("paths") {
		if request.Allows(route.key) {
			b.paths = append(b.paths, route)
		}
	}
	tags := []any{object{{"name", tag}, {"description", "This server's tables and views, each with its own types."}}}
	return json.MarshalIndent(base.
		with([]any{object{{"url", "/"}}}, "servers").
		with(append(tags, base.get("tags").([]any)...), "tags").
		with(b.paths, "paths").
		with(b.schemas, "components", "schemas"), "", " ")
}

func (b *builder) reserveNames() {
	for _, route := range b.base.at("paths") {
		for _, method := range b.base.at("paths", route.key) {
			b.names.claimOperation(method.value.(object).get("operationId").(string))
		}
	}
	for _, section := range b.base.at("components") {
		for _, component := range section.value.(object) {
			b.names.add(component.key)
		}
	}
	for _, name := range strings.Fields(reserved) {
		b.names.add(name)
	}
	b.names.add("RelationKind") // an enum that has no name in the document
}

func (b *builder) addRelations() {
	// Rows are named first, since theirs are the names that programs spell out.
	models := map[string]*model{}
	for _, relation := range b.Relations {
		stem := identifier(relation.Name)
		models[relation.Name] = &model{Relation: relation, stem: stem, rowName: b.names.claim(singular(stem), singular(stem)+"Row")}
	}
	for _, relation := range b.Relations {
		m := models[relation.Name]
		schema := b.record(m.rowName, m.Columns, func(column row.Column) bool {
			return m.Posted != nil && !slices.ContainsFunc(m.Posted, func(posted row.Column) bool { return posted.Name == column.Name })
		})
		b.define(m.rowName, schema.with("A row of "+m.title()+".", "description"))
		if m.MayPost {
			b.addPosts(m, models)
		}
		if m.MayRead {
			b.addReads(m)
		}
	}
}

// define adds a schema, and returns a reference to it.
func (b *builder) define(name string, schema object) object {
	b.schemas = append(b.schemas, member{name, schema})
	return ref(name)
}
