package api

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/joinery/joinery/api/internal/spec"
	"github.com/joinery/joinery/api/internal/typed"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/problem"
)

const typedRoute = "/v1/openapi.json"

func (s *server) GetTypedOpenAPI(w http.ResponseWriter, r *http.Request, params spec.GetTypedOpenAPIParams) {
	if err := cmp.Or(typedQuery.check(r), checkNumbers(params.Numbers)); err != nil {
		s.fail(w, r, err)
		return
	}
	document, err := s.typedDocument(s.caller(r), styleOf(params.Numbers).QuoteNumbers)
	if err != nil {
		s.fail(w, r, err)
		return
	}
	s.reply(w, http.StatusOK, jsonType, append(document, '\n'))
}

func (s *server) typedDocument(caller *grant, quoteNumbers bool) ([]byte, error) {
	s.describing.Lock()
	defer s.describing.Unlock()
	allows := func(route string) bool { return !s.isGuarded() || caller.checkRoute(route) == nil }
	relations, err := s.usable(caller, allows("/v1/tables/{name}/events"), allows("/v1/views/{name}/rows"))
	if err != nil {
		return nil, err
	}
	return typed.Document(typed.Request{Relations: relations, Allows: allows, QuoteNumbers: quoteNumbers})
}

// usable lists the tables and views that the caller may post to, read, or have returned by a post.
func (s *server) usable(caller *grant, mayPost, mayRead bool) (relations []typed.Relation, _ error) {
	views := s.engine.List(enrich.KindView)
	readers, hidden, returned := map[string][]string{}, map[string]bool{}, map[string]bool{}
	for _, view := range views {
		for _, input := range view.Inputs {
			if !view.Async { // a post cannot return it
				readers[input] = append(readers[input], view.Name)
			}
		}
	}
	all := append(s.engine.List(enrich.KindTable), views...)
	for _, sink := range s.engine.List(enrich.KindSink) {
		if _, err := s.engine.Readable(enrich.KindTable, sink.Name); err == nil { // a sink that can be read back
			sink.Kind = enrich.KindTable
			all = append(all, sink)
		}
	}
	for _, info := range all { // asked once, as a DROP can change the answer
		hidden[info.Name] = !s.reaches(caller, info.Name)
	}
	operations := 0
	for _, info := range all {
		if hidden[info.Name] {
			continue
		}
		relation := typed.Relation{Name: info.Name, Kind: info.Kind, Columns: info.Schema.Columns}
		if _, err := s.engine.Readable(info.Kind, info.Name); err == nil {
			relation.MayRead = mayRead
		}
		if events, err := s.engine.EventSchema(info.Name); err == nil {
			relation.Posted, relation.MayPost = events.Columns, mayPost
		}
		if relation.MayPost {
			relation.Feeds = slices.DeleteFunc(downstream(readers, info.Name), func(view string) bool { return hidden[view] })
		}
		for _, view := range relation.Feeds {
			returned[view] = true
		}
		if relation.MayPost || relation.MayRead || returned[info.Name] {
			relations = append(relations, relation)
		}
		operations += relation.Operations()
		if operations > s.limits.operations {
			return nil, problem.New(problem.TooLarge, "the document would have over %d typed operations; ask with a token that is limited "+
				"to the tables and views that the client needs", s.limits.operations)
		}
	}
	return relations, nil
}

// downstream returns the views that read a table, directly or through other views.
func downstream(readers map[string][]string, table string) []string {
	found := map[string]bool{}
	for queue := []string{table}; len(queue) > 0; queue = queue[1:] {
		for _, view := range readers[queue[0]] {
			if !found[view] {
				found[view] = true
				queue = append(queue, view)
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// PostEventsReturning is ?return=VIEW as a path, because OpenAPI cannot make a reply's type depend on a parameter.
func (s *server) PostEventsReturning(w http.ResponseWriter, r *http.Request, name, view string, params spec.PostEventsReturningParams) {
	if err := returningQuery.check(r); err != nil {
		s.fail(w, r, err)
		return
	}
	r = r.Clone(r.Context())
	r.URL.RawQuery += "&return=" + url.QueryEscape(view)
	s.PostEvents(w, r, name, spec.PostEventsParams{
		Return: view, Each: params.Each, OnError: params.OnError, Op: params.Op, Numbers: params.Numbers, IdempotencyKey: params.IdempotencyKey,
	})
}
