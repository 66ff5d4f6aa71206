package soak

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestPastALimitTheRefusalIsClear(t *testing.T) {
	const events, sql = "/v1/tables/t/events", "/v1/sql"
	s := newServer(t)
	s.api().SQL("CREATE TABLE t (id INT)")
	s.api().Post("t", list(`{"id":%d}`, "\n", 1001)).Is(http.StatusOK)
	before := s.rows("tables/t")

	oversized := `{"id":1}` + strings.Repeat(" ", 64*megabyte)
	nested := func(open, core, end string, depth int) string {
		return strings.Repeat(open, depth) + core + strings.Repeat(end, depth)
	}
	for _, c := range []struct {
		name, path, encoding, body string
		status                     int
		names                      string
	}{
		{"body", events, "identity", oversized, 413, "67108864"},
		{"inflated body", events, "gzip", gzipped(t, oversized), 413, "67108864"},
		{"script", sql, "identity", "SELECT 1" + strings.Repeat(" ", 8*megabyte), 413, "8388608"},
		{"JSON nesting", events, "identity", `{"id":1,"x":` + nested("[", "1", "]", sized(200, 1_000_000)) + "}", 400, "128"},
		{"SQL nesting", sql, "identity", "SELECT " + nested("(", "1", ")", sized(300, 100_000)), 400, "200"},
		{"SQL chain", sql, "identity", "SELECT * FROM t WHERE " + list("id = %d", " OR ", sized(5100, 100_000)), 400, "5000"},
		{"columns", sql, "identity", "CREATE TABLE wide (" + list("c%d INT", ",", sized(4097, 100_000)) + ")", 400, "4096"},
		{"rows of a SELECT", sql, "identity", "SELECT a.id FROM t a CROSS JOIN t b", 400, "1000000"},
	} {
		t.Run(c.name, func(t *testing.T) {
			began := time.Now()
			status, reply := postWhileReading(t, s.address(), c.path, c.encoding, c.body)
			bound(t, "seconds to refuse", time.Since(began).Seconds(), 2)
			if status != c.status || !strings.Contains(strings.ReplaceAll(reply, ",", ""), c.names) {
				t.Errorf("got %d %.500s, want %d and the limit, %s", status, reply, c.status, c.names)
			}
		})
	}
	s.expect("tables/t", before)
	s.api().Get("/v1/tables/wide").Is(http.StatusNotFound)
	s.api().Post("t", oversized[:64*megabyte]).Is(http.StatusOK, `"accepted":1`)
	s.api().SQL("CREATE TABLE wide (" + list("c%d INT", ",", 4096) + ")")
}

func list(format, separator string, count int) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, separator)
}

func gzipped(t *testing.T, text string) string {
	var packed strings.Builder
	writer, err := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	must(t, err)
	_, err = io.WriteString(writer, text)
	must(t, err)
	must(t, writer.Close())
	return packed.String()
}

// postWhileReading gets a refusal that comes before the body is all sent, where net/http might report the failed write instead.
func postWhileReading(t *testing.T, address, path, encoding, body string) (status int, reply string) {
	conn, err := net.Dial("tcp", address)
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	go fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Encoding: %s\r\nContent-Length: %d\r\n\r\n%s",
		path, encoding, len(body), body)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}
