package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"strings"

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
