//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/joinery/joinery/internal/apitest"
	"github.com/joinery/joinery/internal/fdlimit"
)

// send opens a connection, which lasts until the test ends, and writes a request or the start of one.
func (p *process) send(request string) net.Conn {
	p.T.Helper()
	conn, err := net.Dial("tcp", p.address())
	if err == nil {
		p.T.Cleanup(func() { _ = conn.Close() })
		_, err = io.WriteString(conn, request)
	}
	if err != nil {
		p.T.Fatal(err)
	}
	return conn
}

// get makes a request on a connection of its own. It returns the status, and the body of a refusal.
func (p *process) get(path string) (status int, refusal string) {
	p.T.Helper()
	response, err := http.ReadResponse(bufio.NewReader(p.send("GET "+path+" HTTP/1.1\r\nHost: localhost\r\n\r\n")), nil)
	if err != nil {
		p.T.Fatalf("GET %s: %v", path, err)
	}
	if response.StatusCode == http.StatusOK {
		return response.StatusCode, ""
	}
	body, err := io.ReadAll(response.Body)
	if err != nil || response.Header.Get("Retry-After") == "" {
		p.T.Fatalf("GET %s: %s without Retry-After, or %v", path, response.Status, err)
	}
	return response.StatusCode, string(body)
}

func TestClientsCannotTakeTheDescriptorsThatStorageNeeds(t *testing.T) {
	const limit = 256
	shares := fdlimit.Divide(limit)
	cmd := command(t, []string{"JOINERY_LISTEN=127.0.0.1:0"})
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$0"`, limit), binary}
	p := spawnCommand(t, cmd)
	p.URL = p.awaitLog(`msg=ready url=(\S+)`)[1]
	p.awaitLog(`raise ulimit -n`)
	p.SQL(`CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED)`)

	for i := range 300 {
		status, refusal := p.get(fmt.Sprintf("/v1/tables/t/changes?filter=id=%d", i))
		if admitted := i < shares.Subscribers; admitted != (status == 200) || !admitted && !strings.Contains(refusal, "256 open files") {
			t.Fatalf("subscriber %d got %d %s, where there is room for %d", i, status, refusal, shares.Subscribers)
		}
	}
	p.Get("/healthz").Is(200)
	p.Post("t", `{"id": 1}`).Is(200)

	var unfinished []net.Conn
	apitest.Eventually(t, "unfinished posts have taken the other connections", func() bool {
		unfinished = append(unfinished, p.send("POST /v1/tables/t/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n"))
		_, refusal := p.get("/v1/tables")
		return strings.Contains(refusal, fmt.Sprintf("limit of %d connections", shares.Connections))
	})
	if status, _ := p.get("/healthz"); status != 200 {
		t.Errorf("past the limit, /healthz got %d", status)
	}
	apitest.Eventually(t, "idle connections make way", func() bool {
		status, _ := p.get("/v1/tables")
		return status == 200
	})

	for _, conn := range unfinished {
		_ = conn.Close()
	}
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil { // which writes a checkpoint
		t.Fatal(err)
	}
	if err := p.cmd.Wait(); err != nil || strings.Contains(p.log(), "too many open files") {
		t.Errorf("the server ended with %v", err)
	}
}
