package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/joinery/joinery/api/client"
)

// Tail is the tail command.
type Tail struct {
	Remote
	Streams
	From, Mode string
	Last       *uint // nil for every row
	Filters    []string
	Output     string // text or json
}

// Run prints the changes of a view or table until ctx is done.
func (t Tail) Run(ctx context.Context, name string) error {
	if err := checkChoice("output", t.Output, "text", "json"); err != nil {
		return err
	}
	server, err := t.connect(nil)
	if err != nil {
		return err
	}
	colour := obeysEscapes(t.Out) && os.Getenv("NO_COLOR") == ""
	f := follower{server: server, printer: &changePrinter{Streams: t.Streams, json: t.Output == "json", colour: colour}}
	defer f.printer.discard()
	subscription := client.Subscription{View: name, From: t.From, Filter: t.Filters, Mode: client.Mode(t.Mode)}
	if t.Last != nil {
		subscription.Tail = new(int(min(*t.Last, math.MaxInt32)))
	}
	err = f.follow(ctx, subscription)
	if noView, _ := errors.AsType[refused](err); statusOf(err) == http.StatusNotFound {
		subscription.View, subscription.Table = "", name
		err = f.follow(ctx, subscription)
		if statusOf(err) == http.StatusNotFound && noView.Code != "" {
			hint := orZero(noView.Hint)
			return errors.New(printable(strings.TrimSuffix("there is no view or table named "+name+"; "+hint, "; ")))
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	if problem, ok := errors.AsType[refused](err); ok && orZero(problem.Field) == "tail" {
		// Here the parameter's name would be read as the command's.
		return errors.New(strings.Replace(problem.Error(), *problem.Field, "-n (--last)", 1))
	}
	return err
}

// follower prints a subscription, and tells of its lost connections.
type follower struct {
	server  *connection
	printer *changePrinter
	reached bool // the server has answered
	lost    bool // the user has been told of a failure, and no message has come since
}

// follow returns only with an error that another connection would repeat, or once ctx is done.
func (f *follower) follow(ctx context.Context, subscription client.Subscription) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	subscription.OnRetry = func(cause error) {
		cause = f.server.explain(cause)
		if !isRetriable(cause, f.reached) {
			giveUp(cause)
		} else if !f.lost {
			fmt.Fprintf(f.printer.Err, "%v; reconnecting\n", cause)
			f.lost = true
		}
	}
	for message, err := range client.Messages(ctx, f.server, subscription) {
		if _, isProblem := errors.AsType[*client.Problem](err); isProblem {
			return f.server.explain(err)
		} else if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if f.lost {
			fmt.Fprintln(f.printer.Err, "reconnected")
		}
		f.reached, f.lost = true, false
		if err := f.printer.take(message); err != nil {
			return err
		}
	}
	return nil
}

// maxHeldBytes is how much of an unfinished transaction is kept in memory. The rest waits in a temporary file.
const maxHeldBytes = 8 << 20

// changePrinter words changes, and holds them back until their transaction is whole.
type changePrinter struct {
	Streams
	json, colour bool
	started      bool // a transaction has been printed
	held         bytes.Buffer
	spilled      *os.File
}

// take prints a transaction only at its last message, since one that is cut short is sent again whole.
func (p *changePrinter) take(message client.Message) error {
	if message.First {
		p.discard()
	}
	if len(message.Data) > 0 {
		if err := p.add(string(message.Data)); err != nil {
			return err
		}
	}
	if message.Cursor == "" {
		return nil
	}
	return p.commit()
}

func (p *changePrinter) add(message string) error {
	if !gjson.Valid(message) {
		return errNotJoinery
	}
	seq := gjson.Get(message, "seq").Uint()
	if reset := gjson.Get(message, "reset").Bool(); reset && p.json {
		fmt.Fprintf(&p.held, `{"seq":%d,"reset":true}`+"\n", seq)
	} else if reset && p.started {
		p.held.WriteString("-- reset: the rows below replace all those above\n")
	}
	gjson.Get(message, "changes").ForEach(func(_, change gjson.Result) bool {
		if op, values := change.Get("op"), change.Get("row"); p.json {
			fmt.Fprintln(&p.held, printableJSON(fmt.Sprintf(`{"seq":%d,"op":%s,"row":%s}`, seq, op.Raw, values.Raw)))
		} else {
			p.addText(op.Str, values)
		}
		return true
	})
	if p.held.Len() > maxHeldBytes {
		return p.spill()
	}
	return nil
}

func (p *changePrinter) addText(op string, values gjson.Result) {
	const red, green, plain = "\x1b[31m", "\x1b[32m", "\x1b[0m"
	if p.colour && strings.HasPrefix(op, "-") {
		p.held.WriteString(red)
	} else if p.colour {
		p.held.WriteString(green)
	}
	p.held.WriteString(printable(op))
	values.ForEach(func(name, value gjson.Result) bool {
		text := cellText(value)
		if value.Type == gjson.String && (text == "" || text == "NULL" || strings.ContainsAny(text, ` "=\`)) {
			text = printableJSON(value.Raw)
		}
		p.held.WriteString("  " + printable(name.Str) + "=" + text)
		return true
	})
	if p.colour {
		p.held.WriteString(plain)
	}
	p.held.WriteByte('\n')
}

func (p *changePrinter) spill() (err error) {
	if p.spilled == nil {
		if p.spilled, err = os.CreateTemp("", "joinery-tail-"); err == nil {
			err = os.Remove(p.spilled.Name()) // it lasts until it is closed
		}
	}
	if err == nil {
		_, err = p.held.WriteTo(p.spilled)
	}
	if err != nil {
		return fmt.Errorf("a large transaction needs a temporary file; set TMPDIR, or use --from now: %w", err)
	}
	return nil
}

func (p *changePrinter) commit() error {
	defer p.discard()
	p.started = true
	if p.spilled != nil {
		_, rewound := p.spilled.Seek(0, io.SeekStart)
		if _, err := io.Copy(p.Out, p.spilled); err != nil || rewound != nil {
			return errors.Join(rewound, err)
		}
	}
	_, err := p.held.WriteTo(p.Out)
	return err
}

func (p *changePrinter) discard() {
	p.held.Reset()
	if p.spilled != nil {
		_ = p.spilled.Close()
		p.spilled = nil
	}
}
