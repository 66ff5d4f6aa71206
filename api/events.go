package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/joinery/joinery/api/internal/spec"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/internal/format/registry"
	"github.com/joinery/joinery/row"
)

const keyHeader = "Idempotency-Key"

// posting is the state of one post. It is pooled together with its callbacks, so that a post allocates none of them.
type posting struct {
	server      *server
	caller      *grant
	views       []string // those that a limited caller names
	ctx         context.Context
	upload      *upload
	body        []byte
	contentType string
	query       url.Values
	dryRun      bool
	style       codec.Style

	settings decode.Settings
	columns  []row.Column
	report   decode.Report
	accepted int // stays 0 for a repeat, as does rejected
	rejected int
	reply    []byte
	room     []byte // for nested values

	decodeFunc  func(*row.Schema, *row.Batch) error
	renderFunc  func(*enrich.Outcome) []byte
	reserveFunc func(int64) error
}

var postings = sync.Pool{New: func() any {
	p := new(posting)
	p.decodeFunc, p.renderFunc, p.reserveFunc = p.decode, p.render, p.reserve
	return p
}}

func (p *posting) free() {
	if cap(p.reply) <= maxPooledBuffer {
		*p = posting{reply: p.reply[:0], room: p.room, decodeFunc: p.decodeFunc, renderFunc: p.renderFunc, reserveFunc: p.reserveFunc}
		postings.Put(p)
	}
}

func (s *server) PostEvents(w http.ResponseWriter, r *http.Request, name string, params spec.PostEventsParams) {
	target, err := s.checkTarget(r, name, params)
	if err == nil {
		err = s.post(w, r, target, params.IdempotencyKey)
	}
	s.failIf(w, r, err)
}

func (s *server) post(w http.ResponseWriter, r *http.Request, target *postTarget, quotedKey string) error {
	key, err := idempotencyKey(quotedKey)
	if err != nil {
		return err
	}
	caller, table, params := s.caller(r), target.table, &target.params
	if params.Return != "" && !s.reaches(caller, params.Return) {
		return outOfReach(params.Return)
	}
	body, err := s.readBody(w, r, s.limits.eventsBytes)
	if err != nil {
		return err
	}
	defer s.uploads.free(body)

	p := postings.Get().(*posting)
	defer p.free()
	p.server, p.query = s, target.query
	p.upload, p.body, p.contentType = body, body.bytes, r.Header.Get("Content-Type")
	p.caller, p.views = caller, s.viewsOf(caller)
	p.settings = decode.Settings{SkipBad: params.OnError == spec.OnErrorSkip, KeysOnly: params.Op == spec.WriteOpDelete, Room: &p.room, Reserve: p.reserveFunc}
	p.dryRun, p.style = params.DryRun, styleOf(params.Numbers)
	post := enrich.Post{
		Table: table, Size: len(p.body), Delete: p.settings.KeysOnly, Each: params.Each, DryRun: p.dryRun, Return: params.Return,
		Decode: p.decodeFunc, Reply: p.renderFunc,
	}
	if key != "" {
		post.IdempotencyKey, post.Digest = caller.keyPrefix+key, p.digest(table)
	}
	reply, err := runUntil(s.posts, r, func(ctx context.Context) ([]byte, error) {
		p.ctx = ctx
		return s.engine.Post(ctx, post)
	})
	if err != nil {
		return err
	}
	if !p.dryRun {
		s.metrics.accepted.Add(float64(p.accepted))
		s.metrics.rejected.Add(float64(p.rejected))
	}
	s.reply(w, http.StatusOK, jsonType, reply)
	return nil
}

func checkPost(params *spec.PostEventsParams) error {
	if params.DryRun && params.Return != "" {
		return badValue("return", "a dry run runs no query, so it has no changes to return; leave out return or dry_run")
	}
	return cmp.Or(
		oneOf("on_error", params.OnError, spec.OnErrorFail, spec.OnErrorSkip),
		oneOf("op", params.Op, spec.WriteOpUpsert, spec.WriteOpDelete),
		checkNumbers(params.Numbers),
	)
}

// idempotencyKey takes the quotes off a key, so that both spellings name the same request.
func idempotencyKey(header string) (string, error) {
	key := header
	if len(key) >= 2 && key[0] == '"' && key[len(key)-1] == '"' {
		key = key[1 : len(key)-1]
		if strings.Contains(key, `\`) {
			key = strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(key)
		}
	}
	if header != "" && key == "" || len(key) > maxIdempotencyKey {
		return "", badValue(keyHeader, "%s must have 1 to %d bytes, not %d; a UUID will do", keyHeader, maxIdempotencyKey, len(key))
	}
	return key, nil
}

// digest identifies the request, whatever the order of its parameters and whether or not it was compressed.
func (p *posting) digest(table string) (sum [sha256.Size]byte) {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q%s\n", table, p.query.Encode())
	hash.Write(p.body)
	hash.Sum(sum[:0])
	return sum
}

func (p *posting) decode(schema *row.Schema, into *row.Batch) error {
	mediaType, err := p.readSettings()
	if err != nil {
		return err
	}
	f, err := registry.OfPost(mediaType, p.body, &p.settings, len(schema.Columns))
	if err != nil {
		return err
	}
	p.settings.NewParser, p.columns = f.NewParser, schema.Columns
	p.report, err = p.server.decoder(schema).Decode(p.body, p.settings, into)
	return err
}

func (p *posting) reserve(bytes int64) error {
	return p.server.uploads.reserveRows(p.ctx, p.upload, bytes)
}

// readSettings takes the settings from the Content-Type and then from the query, which overrides it.
func (p *posting) readSettings() (mediaType string, err error) {
	mediaType, _, hasParameters := strings.Cut(p.contentType, ";")
	if hasParameters {
		_, parameters, _ := mime.ParseMediaType(p.contentType) // malformed ones are as good as none
		if err := p.settings.Set(decode.Charset, parameters["charset"]); err != nil {
			return "", badValue("charset", "charset %v", err)
		}
	}
	for _, setting := range decode.Parameters {
		if values, ok := p.query[setting.Parameter]; ok {
			if err := p.settings.Set(setting, values[0]); err != nil {
				return "", badValue(setting.Parameter, "%s %v", setting.Parameter, err)
			}
		}
	}
	return strings.ToLower(strings.TrimSpace(mediaType)), nil
}

func (p *posting) render(outcome *enrich.Outcome) []byte {
	p.accepted, p.rejected = outcome.Accepted, p.report.RejectedCount
	out := append(appendSeq(p.reply[:0], outcome.Seq), `,"accepted":`...)
	out = strconv.AppendInt(out, int64(outcome.Accepted), 10)
	if p.dryRun {
		out = appendList(append(out, `,"dry_run":true`...), "columns", p.columns, appendColumn)
	}
	if outcome.Duplicates > 0 {
		out = strconv.AppendInt(append(out, `,"duplicates":`...), int64(outcome.Duplicates), 10)
	}
	if outcome.Schema != nil {
		out = appendChanges(out, p.server.writer(outcome.Schema, p.style), outcome.Changes)
	}
	if outcome.Truncated {
		out = append(out, `,"truncated":true`...)
	}
	if len(p.report.Ignored) > 0 {
		out = appendList(out, "ignored_fields", p.report.Ignored, codec.AppendString)
	}
	if p.settings.SkipBad {
		out = appendList(out, "rejected", p.report.Rejected, appendRejection)
		out = strconv.AppendInt(append(out, `,"rejected_count":`...), int64(p.rejected), 10)
	}
	if failures := visible(p, outcome.Failures, func(f enrich.Failure) string { return f.View }); len(failures) > 0 {
		out = appendList(out, "errors", failures, appendFailure)
	}
	if late := visible(p, outcome.Late, func(l enrich.Late) string { return l.View }); len(late) > 0 {
		out = appendList(out, "late", late, appendLate)
	}
	p.reply = append(out, "}\n"...)
	return p.reply
}

// visible leaves out what concerns views that the token does not name, since it shows their names or joined rows.
func visible[T any](p *posting, items []T, viewOf func(T) string) []T {
	if !p.caller.isLimited() {
		return items
	}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !slices.Contains(p.views, viewOf(item)) })
}

func appendLate(dst []byte, late enrich.Late) []byte {
	dst = codec.AppendString(append(dst, `{"view":`...), late.View)
	return append(strconv.AppendInt(append(dst, `,"events":`...), int64(late.Events), 10), '}')
}

func appendRejection(dst []byte, rejection decode.Rejection) []byte {
	dst = strconv.AppendInt(append(dst, `{"line":`...), int64(rejection.Line), 10)
	dst = appendMember(dst, "field", rejection.Field)
	return append(appendMember(dst, "detail", rejection.Detail), '}')
}

func appendFailure(dst []byte, failure enrich.Failure) []byte {
	dst = codec.AppendString(append(dst, `{"view":`...), failure.View)
	dst = codec.AppendString(append(dst, `,"detail":`...), failure.Detail)
	return append(codec.AppendString(append(dst, `,"input":`...), failure.Input), '}')
}
