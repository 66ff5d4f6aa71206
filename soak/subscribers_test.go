package soak

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
)

func TestStalledAndCutSubscribersHarmNobody(t *testing.T) {
	const keys, batch = 100, 10
	s, model := newServer(t, "--memory", "128MB"), newNotes()
	s.api().SQL("CREATE TABLE notes (" + noteColumns + ")")
	s.api().Post("notes", model.rewrite(0, keys)).Is(http.StatusOK)
	followers := make([]*follower, sized(10, 200))
	for i := range followers {
		followers[i] = s.follow("tables/notes")
	}
	stalled, reading := followers[:len(followers)/10], followers[len(followers)/10:]
	for _, f := range stalled {
		f.mu.Lock()
	}
	release := sync.OnceFunc(func() {
		for _, f := range stalled {
			f.mu.Unlock()
		}
	})
	defer release()

	// The full form sends each subscriber 20 MB, several times what the kernel holds for a stalled one.
	rounds := sized(50, 1000)
	var warm float64
	for round := range rounds {
		s.api().Post("notes", model.rewrite(round*batch%keys, batch)).Is(http.StatusOK)
		s.cutSubscription()
		s.cutPost()
		if round == rounds/3 {
			warm = s.memory("VmRSS")
		}
	}
	s.expect("tables/notes", model.rows(), reading...)
	t.Logf("%d subscribers, %d stalled, %d subscriptions and as many posts cut; RSS a third of the way in: %.0f MB",
		len(followers), len(stalled), rounds, warm)
	bound(t, "growth of RSS since then in MB", s.memory("VmRSS")-warm, 32)

	release()
	s.expect("tables/notes", model.rows(), stalled...)
	await(t, func() error {
		if open := s.metric("sse_subscribers"); int(open) != len(followers) {
			return fmt.Errorf("the server counts %v subscribers, not %d", open, len(followers))
		}
		return nil
	})
}

// cutSubscription hangs up inside the first message.
func (s *server) cutSubscription() {
	body, err := s.subscribe("tables/notes", "", "")
	must(s.t, err)
	defer body.Close()
	_, err = io.CopyN(io.Discard, body, 500)
	must(s.t, err)
}

// cutPost hangs up after one whole event of a longer body. That event must not be applied.
func (s *server) cutPost() {
	conn, err := net.Dial("tcp", s.address())
	must(s.t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "POST /v1/tables/notes/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000\r\n\r\n"+
		`{"id":-1,"note":"cut"}`+"\n")
	must(s.t, err)
}
