package soak

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/joinery/joinery/internal/testservices"
)

func TestABrokerAwayUntilTheDiskCap(t *testing.T) {
	const keys, batch = 500, 100
	broker := testservices.FakeKafka(t)
	var away atomic.Bool
	broker.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		if away.Load() {
			return nil, errors.New("drop the connection"), true
		}
		return nil, nil, false
	})
	limit := sized(8, 256)
	s, model := newServer(t, "--max-disk", fmt.Sprint(limit, "MB")), newNotes()
	s.api().SQL("CREATE TABLE notes (" + noteColumns + ")")
	s.publish(broker, "notes", noteColumns)
	f := s.follow("tables/notes")
	s.api().Post("notes", model.rewrite(0, keys+1)).Is(http.StatusOK)
	s.expectTopic(broker, model.rows())

	away.Store(true)
	s.api().Post("notes?op=delete", fmt.Sprintf(`{"id":%d}`, keys)).Is(http.StatusOK)
	delete(model.latest, keys)
	// A refusal may pass once the history has been trimmed, so only a run of them ends the outage.
	posts, peak := 0, 0.0
	for refusals := 0; refusals < sized(20, 300); time.Sleep(pause) {
		before := maps.Clone(model.latest)
		reply := s.api().Post("notes", model.rewrite(posts*batch%keys, batch))
		if reply.Status != http.StatusOK {
			if reply.Is(http.StatusInsufficientStorage, "disk_full", "--max-disk").Header.Get("Retry-After") == "" {
				t.Fatal("a 507 came without Retry-After")
			}
			model.latest = before
			refusals++
			peak = max(peak, s.metric("disk_bytes")/megabyte)
			continue
		}
		posts, refusals = posts+1, 0
		if posts > 100*limit {
			t.Fatalf("ten times --max-disk was accepted with the broker away")
		}
	}
	s.expect("tables/notes", model.rows(), f)
	if status := s.api().Get("/v1/sinks/out").Body; !strings.Contains(status, "error") {
		t.Errorf("the sink shows no error: %s", status)
	}
	t.Logf("--max-disk %dMB held %d events", limit, posts*batch)
	bound(t, "largest folder at a refusal in MB", peak, 1.1*float64(limit))

	away.Store(false)
	began := time.Now()
	if _, ok := s.insist("/v1/tables/notes/events", model.rewrite(0, batch), ""); !ok {
		t.FailNow()
	}
	t.Logf("posts were taken again %s after the broker's return", time.Since(began))
	s.expect("tables/notes", model.rows(), f)
	s.expectTopic(broker, model.rows())
}
