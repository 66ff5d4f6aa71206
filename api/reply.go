package api

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strconv"
	"sync"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// Header values that every reply shares, so that setting one allocates nothing.
var (
	jsonType    = []string{"application/json"}
	problemType = []string{"application/problem+json"}
	yamlType    = []string{"application/yaml"}
)

// smallReply is what net/http buffers: it finds the length of such a reply itself, and writes it after the handler.
const smallReply = 2048

type buffer struct{ bytes []byte }

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func newBuffer() *buffer { return buffers.Get().(*buffer) }

func (b *buffer) free() {
	if cap(b.bytes) <= maxPooledBuffer {
		b.bytes = b.bytes[:0]
		buffers.Put(b)
	}
}

// reply sends a whole body. A failed write is dropped, since there is nobody left to tell.
func (s *server) reply(w http.ResponseWriter, status int, contentType []string, body []byte) {
	w.Header()["Content-Type"] = contentType
	if len(body) <= smallReply {
		w.WriteHeader(status)
		_, _ = w.Write(body)
		return
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_ = s.send(w, body)
}

// replyValue sends one of the generated models.
func (s *server) replyValue(w http.ResponseWriter, status int, contentType []string, model any) {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false) // keeps ARRAY<INT> readable
	if err := encoder.Encode(model); err != nil {
		panic(err) // the models hold nothing that JSON cannot
	}
	s.reply(w, status, contentType, body.Bytes())
}

// send writes and flushes, giving up on a client that stops reading.
func (s *server) send(w http.ResponseWriter, data []byte) error {
	return s.outletOf(w).write(data)
}

func (s *server) outletOf(w http.ResponseWriter) outlet {
	return responseOutlet{w, s.limits.writeTimeout}
}

func appendSeq(dst []byte, seq uint64) []byte {
	return strconv.AppendUint(append(dst, `{"seq":`...), seq, 10)
}

// appendList appends ,"name":[…] to an object that already has a member.
func appendList[T any](dst []byte, name string, items []T, appendItem func([]byte, T) []byte) []byte {
	return appendArray(append(append(append(dst, `,"`...), name...), `":`...), items, appendItem)
}

func appendArray[T any](dst []byte, items []T, appendItem func([]byte, T) []byte) []byte {
	dst = append(dst, '[')
	for i, item := range items {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendItem(dst, item)
	}
	return append(dst, ']')
}

// appendMember appends ,"name":"value" to an object that already has a member, unless value is empty.
func appendMember(dst []byte, name, value string) []byte {
	if value == "" {
		return dst
	}
	return codec.AppendString(append(append(append(dst, `,"`...), name...), `":`...), value)
}

// appendChangeStart appends a change as far as its row.
func appendChangeStart(dst []byte, op changelog.Op) []byte {
	name := op.String()
	dst = append(append(dst, `{"op":"`...), name[0], name[1])
	return append(dst, `","row":`...)
}

func appendChanges(dst []byte, writer *codec.RowWriter, changes []changelog.Change) []byte {
	dst = append(dst, `,"changes":[`...)
	for i := range changes {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(writer.Append(appendChangeStart(dst, changes[i].Op), changes[i].Row), '}')
	}
	return append(dst, ']')
}

// appendEncodedChanges is appendChanges for a block, whose changes it counts.
func appendEncodedChanges(dst []byte, writer *codec.RowWriter, changes change.Block) (_ []byte, count int) {
	dst = append(dst, `,"changes":[`...)
	for ; len(changes) > 0; count++ {
		op, encoded, rest := changes.Next()
		dst, changes = append(writer.AppendEncoded(appendChangeStart(dst, op), encoded), "},"...), rest
	}
	return append(dst[:len(dst)-min(count, 1)], ']'), count
}

func appendColumn(dst []byte, column row.Column) []byte {
	dst = codec.AppendString(append(dst, `{"name":`...), column.Name)
	return append(appendMember(dst, "type", column.Type.String()), '}')
}
