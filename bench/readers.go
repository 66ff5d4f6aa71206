package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	scannedRows = 1_000_000
	manyReaders = 200
)

const readersScript = createNotes + `
	CREATE TABLE bystander (n INT);
	CREATE TABLE accounts (id BIGINT PRIMARY KEY NOT ENFORCED, name STRING, balance BIGINT);
	CREATE VIEW totals AS SELECT id, MAX(name) AS name, SUM(balance) AS total FROM accounts GROUP BY id;`

// A crowd is clients that press on one server at once. Their connections last until ctx ends.
type crowd struct {
	*server
	ctx               context.Context
	answered, refused atomic.Int64
}

// readers measures the server's memory, and a bystander's wait, under each kind of costly reader and under all at once.
func (b *bench) readers(ctx context.Context) error {
	for _, scenario := range []struct {
		name  string
		press func(*crowd) error
	}{
		{"pages", (*crowd).scanForPages},
		{"snapshots", (*crowd).scanForSnapshots},
		{"stalled", (*crowd).stall},
		{"selects", (*crowd).selectAll},
		{"uploads", (*crowd).pauseUploads},
		{"together", (*crowd).pressTogether},
	} {
		if err := b.underCrowd(ctx, scenario.name, scenario.press); err != nil {
			return fmt.Errorf("%s: %w", scenario.name, err)
		}
	}
	return nil
}

func (b *bench) underCrowd(ctx context.Context, name string, press func(*crowd) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s, err := b.start(ctx)
	if err != nil {
		return err
	}
	defer s.stop()
	if err := fillAccounts(s); err != nil {
		return err
	}
	before, err := s.memory("VmRSS")
	if err != nil {
		return err
	}
	c, began, cpu := &crowd{server: s, ctx: ctx}, time.Now(), s.cpuTime()
	var (
		watcher errgroup.Group
		waits   []time.Duration
		done    atomic.Bool
	)
	watcher.Go(func() (err error) {
		waits, err = standBy(s, &done)
		return err
	})
	err = press(c)
	done.Store(true)
	peak, memoryErr := s.memory("VmHWM")
	if err := errors.Join(err, watcher.Wait(), memoryErr); err != nil {
		return err
	}
	slices.Sort(waits)
	fmt.Printf("readers     %-9s %d answered and %d refused in %.0f s, with %.0f s of CPU; RSS %.0f MiB before, %.0f at its peak; "+
		"a bystander waited %d ms at p99, %d at worst\n", name, c.answered.Load(), c.refused.Load(), time.Since(began).Seconds(),
		(s.cpuTime() - cpu).Seconds(), before, peak, waits[len(waits)*99/100].Milliseconds(), waits[len(waits)-1].Milliseconds())
	return nil
}

func fillAccounts(s *server) error {
	err := s.sql(readersScript)
	for first := 0; first < scannedRows && err == nil; first += 10_000 {
		var body strings.Builder
		for id := first; id < first+10_000; id++ {
			fmt.Fprintf(&body, `{"id":%d,"name":"account number %[1]d","balance":%[1]d}`+"\n", id)
		}
		_, err = s.call(http.MethodPost, "/v1/tables/accounts/events", body.String())
	}
	return err
}

// standBy posts to an unrelated table and asks for /healthz by turns, until done. It returns how long each took.
func standBy(s *server, done *atomic.Bool) (waits []time.Duration, err error) {
	for err == nil && (waits == nil || !done.Load()) {
		began := time.Now()
		if len(waits)%2 == 0 {
			_, err = s.call(http.MethodPost, "/v1/tables/bystander/events", `{"n":1}`)
		} else {
			_, err = s.call(http.MethodGet, "/healthz", "")
		}
		waits = append(waits, time.Since(began))
		time.Sleep(10 * time.Millisecond)
	}
	return waits, err
}

// ask makes a request, and reads the reply until it has shown a text. A 503 with Retry-After will also do.
func (c *crowd) ask(method, path, body, shows string) error {
	request, err := http.NewRequestWithContext(c.ctx, method, "http://"+c.address+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusServiceUnavailable && response.Header.Get("Retry-After") != "" {
		c.refused.Add(1)
		return nil
	}
	if err := readUntil(response.Body, shows); err != nil {
		return fmt.Errorf("%s got %s, and no %s: %w", path, response.Status, shows, err)
	}
	c.answered.Add(1)
	return nil
}

func readUntil(from io.Reader, text string) error {
	for objects := bufio.NewReaderSize(from, 64<<10); ; {
		object, err := objects.ReadSlice('}')
		if err != nil || bytes.Contains(object, []byte(text)) {
			return err
		}
	}
}

func atOnce(count int, work func(number int) error) error {
	var all errgroup.Group
	for number := range count {
		all.Go(func() error { return work(number) })
	}
	return all.Wait()
}

// scanFor has each client ask for one row by a column that has no index.
func (c *crowd) scanFor(route string) error {
	return atOnce(manyReaders, func(n int) error {
		return c.ask(http.MethodGet, fmt.Sprintf("/v1/views/totals/%s?filter=total=%d", route, n), "", fmt.Sprintf(`"total":%d}`, n))
	})
}

func (c *crowd) scanForPages() error     { return c.scanFor("rows") }
func (c *crowd) scanForSnapshots() error { return c.scanFor("changes") }

// stall has clients ask for a snapshot and read nothing, while the rows change. One more then wants the same snapshot.
func (c *crowd) stall() error {
	for n := range manyReaders {
		conn, err := c.request("GET /v1/tables/accounts/changes HTTP/1.1\r\nHost: localhost\r\n\r\n")
		if err != nil {
			return err
		}
		context.AfterFunc(c.ctx, func() { _ = conn.Close() })
		var body strings.Builder
		for id := manyReaders + 1000*n; id < manyReaders+1000*(n+1); id++ {
			fmt.Fprintf(&body, `{"id":%d,"name":"renamed","balance":%[1]d}`+"\n", id)
		}
		if _, err := c.call(http.MethodPost, "/v1/tables/accounts/events", body.String()); err != nil {
			return err
		}
	}
	return c.ask(http.MethodGet, "/v1/tables/accounts/changes", "", lastAccount)
}

var lastAccount = fmt.Sprintf(`"balance":%d}`, scannedRows-1)

func (c *crowd) selectAll() error {
	return atOnce(4, func(int) error { return c.ask(http.MethodPost, "/v1/sql", "SELECT * FROM accounts", lastAccount) })
}

// pauseUploads stops four uploads just short of the largest size, and then posts 160 KB.
func (c *crowd) pauseUploads() error {
	const pieces, piece = 64, 1<<20 - 2
	spaces := bytes.Repeat([]byte(" "), piece) // a whole body would make this process, and so the bystander, stop for its collector
	for range 4 {
		conn, err := c.request("POST /v1/tables/notes/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", pieces*piece+1)
		if err != nil {
			return err
		}
		context.AfterFunc(c.ctx, func() { _ = conn.Close() })
		for sent := 0; sent < pieces && err == nil; sent++ {
			_, err = conn.Write(spaces)
		}
		if err != nil { // the server has not waited for the rest
			c.refused.Add(1)
		}
	}
	return c.ask(http.MethodPost, "/v1/tables/bystander/events", strings.Repeat(`{"n":1}`+"\n", 20_000), `"accepted":20000`)
}

// pressTogether leaves room for the crowd's other subscribers.
func (c *crowd) pressTogether() error {
	if _, err := c.followUsers(c.ctx, 0, mostSubscribers-2*manyReaders); err != nil {
		return err
	}
	presses := []func() error{c.scanForPages, c.stall, c.selectAll, c.pauseUploads}
	return atOnce(len(presses), func(i int) error { return presses[i]() })
}
