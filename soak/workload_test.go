package soak

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
)

const shopCount = 20

// createShop makes a stream of orders, and a dimension whose rows all carry the version of its file.
func (s *server) createShop() {
	must(s.t, s.writeShops(0))
	s.api().SQL(fmt.Sprintf(`CREATE TABLE orders (id BIGINT, shop INT);
		CREATE TABLE shops (id INT PRIMARY KEY, city STRING, edition INT)
		WITH ('connector' = 'filesystem', 'path' = '%s', 'refresh-interval' = '1 h')`, s.shopsPath()))
}

func (s *server) shopsPath() string { return filepath.Join(s.folder, "shops.csv") }

// cityOf moves every shop at each edition, so that cities come and go.
func cityOf(shop, edition int) string { return fmt.Sprint("city", edition+shop%5) }

func (s *server) writeShops(edition int) error {
	text := []byte("id,city,edition\n")
	for shop := range shopCount {
		text = fmt.Appendf(text, "%d,%s,%d\n", shop, cityOf(shop, edition), edition)
	}
	draft := s.shopsPath() + ".new"
	return errors.Join(os.WriteFile(draft, text, 0o600), os.Rename(draft, s.shopsPath()))
}

func (s *server) refreshShops(edition int) bool {
	if err := s.writeShops(edition); err != nil {
		s.t.Error(err)
		return false
	}
	_, ok := s.insist("/v1/tables/shops/refresh", "", "")
	return ok
}

// cityTotals counts and sums the orders' ids, so that a lost order cannot hide behind a doubled one.
const cityTotals = `SELECT s.city, SUM(o.n) AS n, SUM(o.ids) AS ids
	FROM (SELECT shop, COUNT(*) AS n, SUM(id) AS ids FROM orders WHERE id > %d GROUP BY shop) o
	JOIN shops s ON s.id = o.shop GROUP BY s.city`

// A ledger hands out orders. Once each has been acknowledged, it knows what the totals must be.
type ledger struct{ issued atomic.Int64 }

func (l *ledger) next(count int64) (body, key string) {
	last := l.issued.Add(count)
	var text []byte
	for id := last - count + 1; id <= last; id++ {
		text = fmt.Appendf(text, "{\"id\":%d,\"shop\":%d}\n", id, id%shopCount)
	}
	return string(text), fmt.Sprint("up-to-", last)
}

func (l *ledger) totals(edition int) bag {
	counts, sums := map[string]int64{}, map[string]int64{}
	for shop := range int64(shopCount) {
		var count, sum int64
		for id := l.issued.Load() - shop; id > 0; id -= shopCount {
			count, sum = count+1, sum+id
		}
		city := cityOf(int((l.issued.Load()-shop)%shopCount), edition)
		counts[city] += count
		sums[city] += sum
	}
	rows := bag{}
	for city, count := range counts {
		rows.add(fmt.Sprintf(`{"city":%q,"n":%d,"ids":%d}`, city, count, sums[city]), 1)
	}
	return rows
}

// repeat runs step over and over in each of several goroutines, until it fails or stop is called.
func (s *server) repeat(goroutines int, step func() bool) (stop func()) {
	var stopping atomic.Bool
	var running sync.WaitGroup
	for range goroutines {
		running.Go(func() {
			for step() && !stopping.Load() {
			}
		})
	}
	stop = func() {
		stopping.Store(true)
		running.Wait()
	}
	s.t.Cleanup(stop)
	return stop
}

// notes is the model of a keyed table whose rows are about 1 KB and hardly compress.
type notes struct {
	random *rand.ChaCha8
	latest map[int]string
}

const noteColumns = "id INT PRIMARY KEY, note STRING"

func newNotes() *notes {
	return &notes{random: rand.NewChaCha8([32]byte{1}), latest: map[int]string{}}
}

func (n *notes) text() string {
	var noise [768]byte
	_, _ = n.random.Read(noise[:])
	return base64.RawURLEncoding.EncodeToString(noise[:])
}

// rewrite gives new text to count rows, and returns them as a body.
func (n *notes) rewrite(first, count int) string {
	var body strings.Builder
	for id := first; id < first+count; id++ {
		n.latest[id] = fmt.Sprintf(`{"id":%d,"note":"%s"}`, id, n.text())
		body.WriteString(n.latest[id] + "\n")
	}
	return body.String()
}

func (n *notes) rows() bag {
	rows := bag{}
	for _, row := range n.latest {
		rows.add(row, 1)
	}
	return rows
}
