package api

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/joinery/joinery/api/internal/spec"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

func (s *server) GetTableRows(w http.ResponseWriter, r *http.Request, name string, params spec.GetTableRowsParams) {
	s.failIf(w, r, s.sendPage(w, r, enrich.KindTable, name, spec.GetViewRowsParams(params)))
}

func (s *server) GetViewRows(w http.ResponseWriter, r *http.Request, name string, params spec.GetViewRowsParams) {
	s.failIf(w, r, s.sendPage(w, r, enrich.KindView, name, params))
}

func (s *server) sendPage(w http.ResponseWriter, r *http.Request, kind enrich.Kind, name string, params spec.GetViewRowsParams) error {
	if err := cmp.Or(rowsQuery.check(r), checkNumbers(params.Numbers), within("limit", params.Limit, 1, maxPageRows)); err != nil {
		return err
	}
	readable, err := s.engine.Readable(kind, name)
	if err != nil {
		return err
	}
	schema := readable.Info().Schema
	filter, err := parseFilter(schema, params.Filter)
	if err != nil {
		return err
	}
	limit := *cmp.Or(params.Limit, new(defaultPageRows))
	reply, r := s.replyWithRows(w, r)
	defer reply.free()
	page, err := readable.PageWhere(r.Context(), filter, params.After, limit)
	if err != nil {
		return err
	}

	text := newBuffer()
	defer text.free()
	text.bytes = reply.appendRows(appendSeq(text.bytes, page.Seq), page.Rows, s.writer(schema, styleOf(params.Numbers)))
	text.bytes = append(appendMember(text.bytes, "next", page.Next), "}\n"...)
	reply.finish(text.bytes)
	return nil
}

// parseFilter reads COLUMN=VALUE terms.
func parseFilter(schema *row.Schema, terms []string) (enrich.Filter, error) {
	if len(terms) > maxFilters {
		return nil, badValue("filter", "%d filters are over the limit of %d; define a view instead", len(terms), maxFilters)
	}
	var parsed enrich.Filter
	for _, term := range terms {
		column, value, err := parseTerm(schema, term)
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(parsed, func(c enrich.Condition) bool { return c.Column == column })
		if at < 0 {
			at = len(parsed)
			parsed = append(parsed, enrich.Condition{Column: column, Type: &schema.Columns[column].Type})
		}
		parsed[at].Values = append(parsed[at].Values, value)
	}
	return parsed, nil
}

func parseTerm(schema *row.Schema, term string) (column int, value row.Value, err error) {
	name, text, found := strings.Cut(term, "=")
	if !found {
		return 0, row.Null, badValue("filter", "the filter %s has no value; write filter=COLUMN=VALUE", codec.Quote(term))
	}
	names := row.Names(schema.Columns)
	column = row.Match(names, name)
	if column < 0 {
		advice := problem.Suggest(name, names).Or("; the columns are " + strings.Join(names, ", "))
		return 0, row.Null, badValue("filter", "there is no column %s to filter on%s", codec.Quote(name), advice)
	}
	of := &schema.Columns[column].Type
	if of.Kind.IsNested() {
		return 0, row.Null, badValue("filter", "cannot filter on %s, which is %s; select the part you want in a view", name, of)
	}
	if value, err = codec.ParseExactly(of, text); err != nil {
		return 0, row.Null, badValue("filter", "cannot filter on %s: %v", name, err)
	}
	return column, value, nil
}
