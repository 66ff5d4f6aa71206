package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/joinery/joinery/api/client"
	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/changelog/file"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/examples/shop"
	"github.com/joinery/joinery/internal/format/csv"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/row"
)

// DefaultAddress is where a server listens, and the other commands look for it, unless told otherwise.
const DefaultAddress = "127.0.0.1:8080"

const maxDemoRate = 10_000

// Demo is the demo command.
type Demo struct {
	Listen string // empty for DefaultAddress or, if that is taken, a free port
	Rate   int    // orders a second
	Engine enrich.Config
	Out    io.Writer
}

// Run serves and feeds the example shop in a temporary folder until ctx is done, and then deletes the folder.
func (d Demo) Run(ctx context.Context) (err error) {
	if d.Rate < 0 || d.Rate > maxDemoRate {
		return fmt.Errorf("--rate must be from 0 to %d orders a second, not %d", maxDemoRate, d.Rate)
	}
	if address, err := net.ResolveTCPAddr("tcp", d.address()); err == nil && !address.IP.IsLoopback() {
		return fmt.Errorf("--listen %s is beyond loopback, and the demo has no tokens; use an address such as %s", d.Listen, DefaultAddress)
	}
	// A closed terminal or pipe must not end the process before the folder is gone.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	signal.Ignore(syscall.SIGPIPE)

	folder, err := os.MkdirTemp("", "joinery-demo-")
	if err != nil {
		return fmt.Errorf("the demo needs a temporary folder; set TMPDIR to one that can be written: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	if err := os.CopyFS(folder, shop.Files); err != nil {
		return err
	}
	var feeding sync.WaitGroup
	defer feeding.Wait()
	defer stop()
	users := filepath.Join(folder, "users.csv")
	d.Engine.Dir = filepath.Join(folder, "data")
	return Server{
		Listen: d.address(), Scripts: []string{filepath.Join(folder, "shop.sql")}, Engine: d.Engine, Hints: io.Discard,
		Ready: func(url string) {
			d.printGuide(url, users)
			if d.Rate > 0 {
				feed := shopFeed{url: url, users: users, rate: d.Rate, out: d.Out, logger: d.Engine.Logger}
				feeding.Go(func() { feed.run(ctx) })
			}
		},
	}.Run(ctx)
}

func (d Demo) address() string {
	if d.Listen != "" {
		return d.Listen
	}
	listener, err := net.Listen("tcp", DefaultAddress)
	if err != nil {
		return "127.0.0.1:0"
	}
	_ = listener.Close()
	return DefaultAddress
}

func (d Demo) printGuide(url, users string) {
	feed := "No orders are being posted."
	if d.Rate > 0 {
		feed = fmt.Sprintf("It gets %s a second, and every %s a user moves, which retracts and corrects the totals.", counted(d.Rate, "order"), movePeriod)
	}
	flag := ""
	if url != "http://"+DefaultAddress || os.Getenv("JOINERY_URL") != "" {
		flag = " --url " + shellWord(url)
	}
	fmt.Fprintf(d.Out, `The example shop is running.
%[1]s

Open the console:

  %[2]s/

Or, in another terminal:

  %[3]s tail by_city%[4]s
  %[3]s sql%[4]s -e 'SELECT * FROM by_city ORDER BY total DESC'
  curl %[5]s -d '{"order_id": 0, "user_id": 1, "amount": 12.50}'

To move a user yourself, edit %[6]s.
Ctrl-C stops the demo and deletes its files.

`, feed, url, programName(), flag, shellWord(url+"/v1/tables/orders/events?return=enriched"), users)
}

// programName returns a word that runs this binary from any folder.
func programName() string {
	self, err := os.Executable()
	if err != nil {
		return "joinery"
	}
	name := filepath.Base(os.Args[0])
	if found, err := exec.LookPath(name); err == nil && sameFile(found, self) {
		return shellWord(name)
	}
	return shellWord(self)
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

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
