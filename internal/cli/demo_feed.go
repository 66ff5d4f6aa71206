package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/joinery/joinery/api/client"
	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/changelog/file"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/format/csv"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/row"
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
	direct := &http.Client{Transport: &http.Transport{}} // no proxy
	defer direct.CloseIdleConnections()
	server, err := client.New(f.url, client.WithHTTPClient(direct))
	if err != nil {
		f.logger.Warn("the demo cannot post its orders", "error", err)
		return
	}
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
			err := f.post(ctx, server, due)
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
func (f *shopFeed) post(ctx context.Context, server *client.ClientWithResponses, last int) error {
	var body bytes.Buffer
	for f.orders < last {
		f.orders++
		user := f.orders
		if user > shopUsers {
			user = 1 + rand.N(shopUsers)
		}
		fmt.Fprintf(&body, `{"order_id":%d,"user_id":%d,"amount":%d.%02d}`+"\n", f.orders, user, 1+rand.N(50), rand.N(100))
	}
	_, err := server.PostEventsWithBodyWithResponse(ctx, "orders", nil, "application/x-ndjson", &body)
	return err
}

// moveUser reads the file afresh, to keep any edits.
func (f *shopFeed) moveUser() error {
	var schema row.Schema
	for _, name := range []string{"id", "user_name", "age", "city"} {
		schema.Columns = append(schema.Columns, row.Column{Name: name, Type: row.StringType})
	}
	text, err := os.ReadFile(f.users)
	if err != nil {
		return err
	}
	var users row.Batch
	if _, err := decode.NewDecoder(&schema).Decode(text, decode.Settings{NewParser: csv.Format.NewParser}, &users); err != nil {
		return err
	} else if users.Len() == 0 {
		return errors.New("users.csv has no user")
	}
	const name, city = 1, 3
	user := users.Row(rand.N(users.Len()))
	from := user[city].Text()
	cities := slices.DeleteFunc([]string{"Oslo", "Rome", "Kyoto", "Lima", "Accra"}, func(c string) bool { return c == from })
	user[city] = row.String(cities[rand.N(len(cities))])

	var changes []changelog.Change
	for i := range users.Len() {
		changes = append(changes, changelog.Change{Row: users.Row(i)})
	}
	sink := file.New(connector.Definition{Options: connector.NewOptions(map[string]string{"path": f.users})})
	if err := sink.Rewrite(context.Background(), &schema, func(emit func([]changelog.Change) error) error { return emit(changes) }); err != nil {
		return err
	}
	fmt.Fprintln(f.out, printable(fmt.Sprintf("%s moves from %s to %s", user[name].Text(), from, user[city].Text())))
	return nil
}
