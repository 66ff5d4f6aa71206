package cli

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"time"
)

const (
	movePeriod = 5 * time.Second
	feedPeriod = 100 * time.Millisecond
	shopUsers  = 4
)

// shopFeed plays the demo's customers.
type shopFeed struct {
	url, users string
	rate       int
	out        io.Writer
	logger     *slog.Logger

	orders  int
	failing bool
}

func (f *shopFeed) run(ctx context.Context) {
	client := &http.Client{Transport: &http.Transport{}} // no proxy
	defer client.CloseIdleConnections()
	posts, moves := time.NewTicker(feedPeriod), time.NewTicker(movePeriod)
	defer posts.Stop()
	defer moves.Stop()
	for ticks := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-posts.C:
			ticks++
			due := shopUsers + ticks*f.rate/int(time.Second/feedPeriod)
			if due == f.orders {
				continue
			}
			err := f.post(ctx, client, due)
			if err != nil && !f.failing && ctx.Err() == nil {
				f.logger.Warn("the demo cannot post its orders", "error", err)
			}
			f.failing = err != nil
		case <-moves.C:
			if err := f.moveUser(); err != nil {
				f.logger.Warn("the demo cannot move a user", "error", err)
			}
		}
	}
}

// post sends the orders up to number last. Each user gets one of the first, so that any move changes the totals.
func (f *shopFeed) post(ctx context.Context, client *http.Client, last int) error {
	var body bytes.Buffer
	for f.orders < last {
		f.orders++
		user := f.orders
		if user > shopUsers {
			user = 1 + rand.N(shopUsers)
		}
		fmt.Fprintf(&body, `{"order_id":%d,"user_id":%d,"amount":%d.%02d}`+"\n", f.orders, user, 1+rand.N(50), rand.N(100))
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, f.url+"/v1/tables/orders/events", &body)
	if err != nil {
		return err
	}
	reply, err := client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return Remote{}.refusalOf(reply)
	}
	_, err = io.Copy(io.Discard, reply.Body)
	return err
}

// moveUser reads the file afresh, to keep any edits.
func (f *shopFeed) moveUser() error {
	text, err := os.ReadFile(f.users)
	if err != nil {
		return err
	}
	rows, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	if err != nil {
		return err
	}
	if len(rows) < 2 || !slices.Contains(rows[0], "user_name") || !slices.Contains(rows[0], "city") {
		return errors.New("users.csv needs a user, and the columns user_name and city")
	}
	user, name, city := rows[1+rand.N(len(rows)-1)], slices.Index(rows[0], "user_name"), slices.Index(rows[0], "city")
	from := user[city]
	cities := slices.DeleteFunc([]string{"Oslo", "Rome", "Kyoto", "Lima", "Accra"}, func(c string) bool { return c == from })
	user[city] = cities[rand.N(len(cities))]

	var moved bytes.Buffer
	if err := csv.NewWriter(&moved).WriteAll(rows); err != nil {
		return err
	}
	if err := os.WriteFile(f.users+".new", moved.Bytes(), 0o600); err != nil {
		return err
	}
	if err := os.Rename(f.users+".new", f.users); err != nil {
		return err
	}
	fmt.Fprintln(f.out, printable(fmt.Sprintf("%s moves from %s to %s", user[name], from, user[city])))
	return nil
}
