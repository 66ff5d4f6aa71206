// Package socket reads events from a TCP server that sends lines of text.
package socket

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/csv"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/internal/format/registry"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

const dialTimeout = 5 * time.Second

// Factory is the connector 'socket'.
var Factory = connector.Factory{Declare: declare, Open: openTable, AddressOptions: []string{"hostname", "port"}}

func declare(connector.Definition) connector.Traits { return connector.Traits{Source: true} }

type source struct {
	address string
	reading decode.Settings
}

func openTable(def connector.Definition) (connector.Table, error) {
	o, columns := def.Options, len(def.Schema.Columns)
	if columns == 0 {
		return connector.Table{}, problem.New(problem.BadSQL, "lines do not give their types, so declare the columns, as in CREATE TABLE %s (id INT)", def.Name)
	}
	host := strings.Trim(o.Required("hostname"), "[]")
	o.Required("port")
	s := &source{address: net.JoinHostPort(host, strconv.FormatInt(o.Int("port", 0, 1, math.MaxUint16), 10))}
	if strings.ContainsAny(host, "/ ") || strings.Count(host, ":") == 1 {
		o.Fail("hostname", "must be a host's name or address alone, such as 'localhost'; the port goes in 'port'")
	}
	f := registry.ByOption(o, "format", registry.Text, csv.Format)
	if f.OneColumn && columns != 1 {
		o.Fail("format", "is '%s', which fills one column, but the table has %d; use csv or json", f.Name, columns)
	}
	if slices.Contains(f.Settings, decode.Header) {
		o.Choice(f.Name+"."+decode.Header.Option, "none", "none") // each line stands alone
	}
	s.reading = f.ReadInput(o, "", format.InText).Reading
	return connector.Table{Source: s}, nil
}

func (s *source) Close() error { return nil }

// Run serves one connection. Its end is an error, so that the engine shows it and connects again.
func (s *source) Run(ctx context.Context, schema *row.Schema, _ []byte, emit func(connector.Events) error) error {
	dialer := net.Dialer{Timeout: dialTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", s.address)
	if err != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("waiting for a line server at %s: %w", s.address, err))
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err = emit(connector.Events{}); err != nil {
		return err
	}
	err = decode.NewDecoder(schema).Follow(conn, s.reading, func(rows *row.Batch, rejected []connector.Rejection) error {
		return emit(connector.Events{Rows: rows, Each: true, Rejected: rejected})
	})
	if err != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("reading from the line server at %s: %w", s.address, err))
	}
	return fmt.Errorf("the line server at %s closed the connection", s.address)
}
