// Package connectortest checks that a connector keeps the contract of package connector. It needs no server.
package connectortest

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/row"
)

// A Sample's options hold these in the place of a server's address and of each secret.
const (
	Host   = "127.0.0.1"
	Port   = "{port}"
	Secret = "{secret}"
)

// Options is a WITH clause, or some changes to one.
type Options = map[string]string

// Sample is a valid table of one connector, and edits of it whose effect is known.
type Sample struct {
	Schema   row.Schema
	Options  Options
	Consumed bool
	// Each edit must change the identity that it is listed under. One of Tuning must change none.
	Rows, Destination, Keys, Tuning []Options
}

// Run checks a connector on one sample.
func Run(t *testing.T, factory connector.Factory, sample Sample) {
	for name, check := range map[string]func(*subject){
		"its traits describe the table that it opens": (*subject).checkRoles,
		"its traits need no secret":                   (*subject).checkSecrets,
		"its identities follow its options":           (*subject).checkIdentities,
		"its destination leads back to itself":        (*subject).checkWayBack,
		"it names its addresses":                      (*subject).checkAddresses,
		"it survives bad options":                     (*subject).checkBadOptions,
		"it opens with no I/O, and reports an outage": (*subject).checkOutage,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(newSubject(t, factory, sample))
		})
	}
}

// A subject is a sample whose address leads to a server that hangs up on everyone.
type subject struct {
	t *testing.T
	Sample
	factory     connector.Factory
	port        string
	connections atomic.Int64
}

func newSubject(t *testing.T, factory connector.Factory, sample Sample) *subject {
	listener, err := net.Listen("tcp", Host+":0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	s := &subject{t: t, Sample: sample, factory: factory}
	_, s.port, _ = net.SplitHostPort(listener.Addr().String())
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			s.connections.Add(1)
			_ = connection.Close()
		}
	}()
	return s
}

func (s *subject) define(secret string, edit Options) connector.Definition {
	values := Options{}
	maps.Copy(values, s.Options)
	maps.Copy(values, edit)
	for key, value := range values {
		values[key] = strings.NewReplacer(Port, s.port, Secret, secret).Replace(value)
	}
	return connector.Definition{
		Name: "sample", Schema: s.Schema, Consumed: s.Consumed, Options: connector.NewOptions(values), Logger: slog.New(slog.DiscardHandler),
	}
}

const password = "hunter2"

func (s *subject) declare(edit Options) connector.Traits {
	return s.factory.Declare(s.define(password, edit))
}

// tryOpen opens a table until the test ends, and checks its options as the engine does.
func (s *subject) tryOpen(def connector.Definition) (connector.Table, error) {
	table, err := s.factory.Open(def)
	s.t.Cleanup(func() { _ = table.Close() })
	if err == nil {
		_, err = def.Options.Check()
	}
	return table, err
}

func (s *subject) open(edit Options) connector.Table {
	s.t.Helper()
	table, err := s.tryOpen(s.define(password, edit))
	if err != nil {
		s.t.Fatalf("with %v: %v", edit, err)
	}
	return table
}

func (s *subject) checkRoles() {
	for _, edit := range slices.Concat([]Options{nil}, s.Rows, s.Destination, s.Keys, s.Tuning) {
		traits, table := s.declare(edit), s.open(edit)
		_, rewrites := table.Sink.(connector.Rewriter)
		_, writesColumns := table.Sink.(connector.ColumnWriter)
		for role, agrees := range map[string]bool{
			"Dimension":     traits.Dimension == (table.Dimension != nil),
			"Lookup":        traits.Lookup == (table.Lookup != nil),
			"Source":        traits.Source == (table.Source != nil),
			"Sink":          traits.Sink == (table.Sink != nil),
			"Rewrites":      traits.Rewrites == rewrites,
			"WritesColumns": traits.WritesColumns == writesColumns,
			"Rows":          traits.Rows != nil || !traits.Dimension && !traits.Lookup,
			"UpdateAdvice":  traits.UpdateAdvice != "" || !traits.Sink || traits.SinkMode != changelog.Append,
		} {
			if !agrees {
				s.t.Errorf("with %v, the trait %s does not fit the table", edit, role)
			}
		}
	}
}

func (s *subject) checkSecrets() {
	want := s.declare(nil)
	for _, secret := range []string{"another", "${UNSET}"} {
		if got := s.factory.Declare(s.define(secret, nil)); !reflect.DeepEqual(got, want) {
			s.t.Errorf("with the secret %s, the traits are\n%+v, not\n%+v", secret, got, want)
		}
	}
}

func (s *subject) checkIdentities() {
	type identity struct {
		edits []Options
		of    func(connector.Traits) connector.Identity
	}
	base := s.declare(nil)
	for name, id := range map[string]identity{
		"Rows":        {s.Rows, func(t connector.Traits) connector.Identity { return t.Rows }},
		"Destination": {s.Destination, func(t connector.Traits) connector.Identity { return t.Destination }},
		"Keys":        {s.Keys, func(t connector.Traits) connector.Identity { return t.Keys }},
	} {
		if len(id.edits) == 0 && len(id.of(base)) > 0 {
			s.t.Errorf("the sample has no edit of %s", name)
		}
		for _, edit := range id.edits {
			if maps.Equal(id.of(s.declare(edit)), id.of(base)) {
				s.t.Errorf("%v leaves %s as it was", edit, name)
			}
		}
		for _, edit := range s.Tuning {
			if !maps.Equal(id.of(s.declare(edit)), id.of(base)) {
				s.t.Errorf("%v changes %s", edit, name)
			}
		}
	}
}

func (s *subject) checkWayBack() {
	want := s.declare(nil).Destination
	for _, edit := range s.Destination {
		back := maps.Clone(edit)
		maps.Copy(back, want)
		s.open(back)
		if got := s.declare(back).Destination; !maps.Equal(got, want) {
			s.t.Errorf("%v leads to %v, not %v", back, got, want)
		}
	}
}

func (s *subject) checkAddresses() {
	for key, value := range s.Options {
		if (strings.Contains(value, Host) || strings.Contains(value, Port)) && !slices.Contains(s.factory.AddressOptions, key) {
			s.t.Errorf("AddressOptions lacks %s", key)
		}
	}
}

// checkBadOptions tries what the engine may pass on from a script: any text, a variable that is unset, and no columns.
func (s *subject) checkBadOptions() {
	for key := range s.Options {
		for _, value := range []string{"", "${UNSET}", "-1", "`;\x00"} {
			s.declare(Options{key: value})
			_, _ = s.tryOpen(s.define(password, Options{key: value}))
		}
	}
	bare := connector.Definition{Consumed: s.Consumed, Options: connector.NewOptions(nil), Logger: slog.New(slog.DiscardHandler)}
	s.factory.Declare(bare)
	bare.Options = connector.NewOptions(nil)
	_, _ = s.tryOpen(bare)
	unknown := Options{"no-such-option": "1"}
	s.declare(unknown)
	if _, err := s.tryOpen(s.define(password, unknown)); err == nil {
		s.t.Error("an unknown option is accepted")
	}
}

// checkOutage holds every role to the rule that a server which is down never reads as no rows, or as a delivery.
func (s *subject) checkOutage() {
	table := s.open(nil)
	if s.connections.Load() > 0 {
		s.t.Error("Open made a connection")
	}
	if len(s.factory.AddressOptions) == 0 {
		return
	}
	values := make([]row.Value, len(s.Schema.Columns))
	values[0] = row.Int(1)
	calls := map[string]func(context.Context) error{}
	if table.Dimension != nil {
		calls["Scan"] = func(ctx context.Context) error {
			scan := connector.Scan{Schema: &s.Schema, Reason: connector.FirstLoad, Restart: func() {}}
			_, err := table.Dimension.Scan(ctx, scan, func(*row.Batch) error { return nil })
			return err
		}
	}
	if table.Lookup != nil {
		calls["Find"] = func(ctx context.Context) error {
			index, err := table.Lookup.Index(&s.Schema, s.Schema.Key)
			if err != nil {
				s.t.Fatal(err)
			}
			return index.Find(ctx, connector.Request{Keys: [][]byte{row.AppendValues(nil, values[:1])}}, func(int, []byte) {})
		}
	}
	if table.Sink != nil {
		calls["Write"] = func(ctx context.Context) error {
			written, err := table.Sink.Write(ctx, &s.Schema, []changelog.Change{{Op: changelog.Insert, Row: values, Seq: 1}})
			if written > 0 {
				return nil
			}
			return err
		}
	}
	for name, call := range calls {
		ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Second)
		err := call(ctx)
		cancel()
		if err == nil || strings.Contains(err.Error(), password) {
			s.t.Errorf("with its server down, %s gives %v", name, err)
		}
	}
}
