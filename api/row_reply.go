package api

import (
	"net/http"

	"github.com/joinery/joinery/internal/admission"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// A rowReply is the reply to a request that reads rows. Those count against the engine's memory until they are sent,
// and their text is sent as it is made, so that it adds little.
type rowReply struct {
	server *server
	w      http.ResponseWriter
	client admission.Client
	begun  bool
	failed bool
}

// replyWithRows returns the reply, and the request to read the rows under. The caller must free the reply.
func (s *server) replyWithRows(w http.ResponseWriter, r *http.Request) (*rowReply, *http.Request) {
	reply := &rowReply{server: s, w: w, client: admission.Client{Account: s.account}}
	return reply, r.WithContext(admission.WithClient(r.Context(), &reply.client))
}

func (r *rowReply) free() { r.client.Release() }

// appendRows is appendList for rows. It may send the text so far, and return only what follows that.
func (r *rowReply) appendRows(dst []byte, rows [][]row.Value, writer *codec.RowWriter) []byte {
	return appendList(dst, "rows", rows, func(dst []byte, values []row.Value) []byte {
		if r.failed {
			return dst[:0]
		}
		if len(dst) >= largeBlockBytes {
			r.send(dst)
			dst = dst[:0]
		}
		return writer.Append(dst, values)
	})
}

// finish sends the rest of the text.
func (r *rowReply) finish(rest []byte) {
	if r.begun {
		r.send(rest)
		return
	}
	r.free()
	r.server.reply(r.w, http.StatusOK, jsonType, rest)
}

func (r *rowReply) send(text []byte) {
	if !r.begun {
		r.begun = true
		r.w.Header()["Content-Type"] = jsonType
		r.w.WriteHeader(http.StatusOK)
	}
	r.failed = r.failed || r.server.writeOrMakeWay(r.server.outletOf(r.w), r.client.BlocksOthers, text) != nil
}
