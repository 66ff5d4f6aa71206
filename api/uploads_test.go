package api

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/apitest"
)

// send opens a connection and writes a request, or the start of one. It reads nothing.
func (f fixture) send(format string, args ...any) net.Conn {
	f.T.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(f.URL, "http://"))
	if err == nil {
		f.T.Cleanup(func() { _ = conn.Close() })
		_, err = fmt.Fprintf(conn, format, args...)
	}
	if err != nil {
		f.T.Fatal(err)
	}
	return conn
}

func TestPausedUploadsMakeWayForAPost(t *testing.T) {
	const uploads, size = 4, 100_000
	f := start(t, wordCount, func(l *limits) { l.clientsBytes = uploads * (size + 1) })
	statuses := make(chan int, uploads)
	var paused []net.Conn
	for range uploads {
		conn := f.send("POST /v1/tables/words/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%*s", size, size-1, `{"word": "slow"}`)
		paused = append(paused, conn)
		go func() {
			response, err := http.ReadResponse(bufio.NewReader(conn), nil)
			if err != nil {
				response = &http.Response{}
			}
			statuses <- response.StatusCode
		}()
	}
	apitest.Eventually(t, "the memory is taken", func() bool { return f.handler.server.account.Bodies.Load() == uploads*(size+1) })

	f.Post("words", `{"word": "quick"}`+strings.Repeat(" ", size/2)).Is(200)
	if status := <-statuses; status != http.StatusServiceUnavailable {
		t.Fatalf("the upload that made way got %d", status)
	}
	for _, conn := range paused {
		_, _ = conn.Write([]byte(" ")) // one is closed
	}
	for range uploads - 1 {
		if status := <-statuses; status != http.StatusOK {
			t.Errorf("an upload that was not in the way got %d", status)
		}
	}
	f.Get("/v1/views/counts/rows").Is(200, `{"word":"slow","n":3}`, `{"word":"quick","n":1}`)
}
