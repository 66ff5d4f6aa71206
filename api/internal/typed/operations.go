package typed

import (
	"net/url"
	"path"
	"slices"
	"strings"
)

// model is a relation and the schemas made for it.
type model struct {
	Relation
	stem    string // Orders, where the row is Order
	rowName string
	change  object
	reply   object
}

func (m *model) route(tail string) string {
	return "/v1/" + string(m.Kind) + "s/" + segment(m.Name) + "/" + tail
}

func segment(name string) string {
	if name == "." || name == ".." {
		return strings.Repeat("%2E", len(name))
	}
	return url.PathEscape(name)
}

// title is the name as it can stand in a summary, which generators copy into comments and docstrings.
func (m *model) title() string {
	if segment(m.Name) == m.Name {
		return m.Name
	}
	return m.stem
}

// variant defines a copy of one of the base schemas, in which the property at a path has another type.
func (b *builder) variant(m *model, base, suffix string, schema object, at ...string) object {
	copied := b.base.at("components", "schemas", base).with(schema, append([]string{"properties"}, at...)...)
	return b.define(b.names.claim(m.stem+suffix), copied)
}

func (b *builder) changeOf(m *model) object {
	if m.change == nil {
		m.change = b.variant(m, "Change", "Change", ref(m.rowName), "row")
	}
	return m.change
}

func (b *builder) addReads(m *model) {
	page := b.variant(m, "Page", "Page", ref(m.rowName), "rows", "items")
	read := b.operation("/v1/views/{name}/rows", "get", "read"+m.stem, "Read a page of "+m.title())
	b.addPath(m.route("rows"), "get", replying(read, page))

	transaction := b.variant(m, "Transaction", "Transaction", b.changeOf(m), "changes", "items")
	stream := b.base.at("components", "responses", "Changes")
	stream = stream.with(strings.Replace(stream.get("description").(string), "Transaction", path.Base(transaction[0].value.(string)), 1), "description")
	stream = stream.with(object{{"schema", object{{"type", "string"}}}}, "content", "text/event-stream")
	follow := b.operation("/v1/views/{name}/changes", "get", "follow"+m.stem, "Follow the changes to "+m.title())
	b.addPath(m.route("changes"), "get", follow.with(stream, "responses", "200"))
}

func (b *builder) addPosts(m *model, models map[string]*model) {
	post := func(id, summary string) object {
		events := object{{"application/json", object{{"schema", object{{"type", "array"}, {"items", ref(m.rowName)}}}}}}
		return b.operation("/v1/tables/{name}/events/{view}", "post", id, summary).with(events, "requestBody", "content")
	}
	plain := post("postTo"+m.stem, "Post events to "+m.title())
	dryRun := object{{"$ref", "#/components/parameters/DryRun"}}
	b.addPath(m.route("events"), "post", plain.with(append(plain.get("parameters").([]any), dryRun), "parameters"))
	for _, name := range m.Feeds {
		view := models[name]
		if view.reply == nil {
			view.reply = b.variant(view, "PostReply", "Reply", b.changeOf(view), "changes", "items")
		}
		operation := post("postTo"+m.stem+"Returning"+view.stem, "Post events to "+m.title()+", and get their changes to "+view.title())
		b.addPath(m.route("events/"+segment(name)), "post", replying(operation, view.reply))
	}
}

// operation copies a base operation's parameters, body and responses, for a route that has its names filled in.
func (b *builder) operation(route, method, id, summary string) object {
	base := b.base.at("paths", route, method)
	parameters := slices.DeleteFunc(slices.Clone(base.get("parameters").([]any)), func(p any) bool {
		parameter := p.(object)
		if target, ok := parameter.get("$ref").(string); ok {
			parameter = b.base.at("components", "parameters", path.Base(target))
		}
		return parameter.get("in") == "path" || parameter.get("name") == "numbers" // numbers changes the types
	})
	if b.QuoteNumbers {
		parameters = append(parameters, object{
			{"name", "numbers"}, {"in", "query"}, {"required", true}, {"schema", object{{"type", "string"}, {"enum", []string{"string"}}}},
		})
	}
	operation := object{{"operationId", b.names.claimOperation(id)}, {"tags", []string{tag}}, {"summary", summary}, {"parameters", parameters}}
	for _, key := range []string{"requestBody", "responses"} {
		if value := base.get(key); value != nil {
			operation = append(operation, member{key, value})
		}
	}
	return operation
}

func replying(operation, schema object) object {
	return operation.with(schema, "responses", "200", "content", "application/json", "schema")
}

func (b *builder) addPath(route, method string, operation object) {
	b.paths = append(b.paths, member{route, object{{method, operation}}})
}
