package api

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/joinery/joinery/api/internal/spec"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
)

func (s *server) RunSQL(w http.ResponseWriter, r *http.Request) { s.failIf(w, r, s.runSQL(w, r)) }

func (s *server) runSQL(w http.ResponseWriter, r *http.Request) error {
	if err := noQuery.check(r); err != nil {
		return err
	}
	body, err := s.readBody(w, r, s.limits.scriptBytes)
	if err != nil {
		return err
	}
	script, err := scriptIn(body.bytes)
	s.uploads.free(body)
	if err != nil {
		return err
	}
	reply, r := s.replyWithRows(w, r)
	defer reply.free()
	results, err := runUntil(s.scripts, r, func(ctx context.Context) ([]enrich.Result, error) {
		return s.engine.Exec(ctx, enrich.Script{SQL: script})
	})
	if err != nil {
		return err
	}
	reply.finish(append(appendArray([]byte(`{"results":`), results, reply.appendResult), "}\n"...))
	return nil
}

// scriptText returns a body or a file as text, without its byte order mark.
func scriptText(body []byte) ([]byte, error) {
	if !utf8.Valid(body) {
		return nil, problem.New(problem.BadRequest, "the script is not UTF-8; save it in that encoding")
	}
	return bytes.TrimPrefix(body, []byte("\uFEFF")), nil
}

// isJSON goes by the body rather than its type, which curl gets wrong: no SQL starts with a brace.
func isJSON(text []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) }

func scriptIn(body []byte) (string, error) {
	text, err := scriptText(body)
	if err != nil {
		return "", err
	}
	var script spec.Script
	if !isJSON(text) {
		script.SQL = string(text)
	} else if err := decodeStrictly(text, &script); err != nil {
		return "", problem.New(problem.BadRequest, `the body must be SQL, or JSON of the form {"sql": "…"}: %v`, err)
	}
	if strings.TrimSpace(script.SQL) == "" {
		return "", problem.New(problem.BadRequest, `the script is empty; send SQL as the body, or as {"sql": "…"}`)
	}
	return script.SQL, nil
}

func decodeStrictly(text []byte, into any) error {
	// Unmarshal alone would ignore an unknown member, and a Decoder alone what follows the object.
	if err := json.Unmarshal(text, into); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

func (r *rowReply) appendResult(dst []byte, result enrich.Result) []byte {
	dst = codec.AppendString(append(dst, `{"statement":`...), result.Statement)
	dst = appendMember(dst, "name", result.Name)
	if result.Columns != nil {
		dst = appendList(dst, "columns", result.Columns, appendColumn)
	}
	if result.Rows != nil {
		dst = r.appendRows(dst, result.Rows, codec.NewRowWriter(result.Columns, codec.Style{}))
	}
	if len(result.Warnings) > 0 {
		dst = appendList(dst, "warnings", result.Warnings, codec.AppendString)
	}
	if len(result.Effects) > 0 {
		dst = appendList(dst, "plan", result.Effects, appendEffect)
	}
	return append(appendMember(dst, "file", result.File), '}')
}

func appendEffect(dst []byte, effect enrich.Effect) []byte {
	dst = codec.AppendString(append(dst, `{"kind":`...), string(effect.Kind))
	return append(appendMember(appendMember(dst, "name", effect.Name), "change", effect.Change), '}')
}
