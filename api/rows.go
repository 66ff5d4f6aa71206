package api

import (
	"cmp"
	"net/http"

	"github.com/joinery/joinery/api/internal/spec"
	"github.com/joinery/joinery/enrich"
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
	var keep func([]row.Value) bool
	if filter != nil {
		keep = filter.keeps
	}
	limit := *cmp.Or(params.Limit, new(defaultPageRows))
	page, err := readable.Page(r.Context(), params.After, limit, keep)
	if err != nil {
		return err
	}

	reply := newBuffer()
	defer reply.free()
	writer := s.writer(schema, styleOf(params.Numbers))
	reply.bytes = appendList(appendSeq(reply.bytes, page.Seq), "rows", page.Rows, writer.Append)
	reply.bytes = append(appendMember(reply.bytes, "next", page.Next), "}\n"...)
	s.reply(w, http.StatusOK, jsonType, reply.bytes)
	return nil
}
