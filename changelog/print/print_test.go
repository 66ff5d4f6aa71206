package print

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/row"
)

var (
	counts = &row.Schema{Columns: []row.Column{{Name: "word", Type: row.StringType}, {Name: "n", Type: row.IntType}}}
	update = []changelog.Change{
		{Op: changelog.UpdateBefore, Row: []row.Value{row.String("Hello"), row.Int(1)}},
		{Op: changelog.UpdateAfter, Row: []row.Value{row.String("Hello"), row.Null}},
	}
)

func write(t *testing.T, factory connector.Factory, options map[string]string, schema *row.Schema, changes []changelog.Change) {
	table, _ := factory.Open(connector.Definition{Options: connector.NewOptions(options)})
	if n, err := table.Sink.Write(t.Context(), schema, changes); n != len(changes) || err != nil {
		t.Errorf("wrote %d changes: %v", n, err)
	}
}

func TestFormsAndStreams(t *testing.T) {
	var stdout, stderr bytes.Buffer
	factory := Factory(&stdout, &stderr)
	write(t, factory, nil, counts, nil)
	write(t, factory, nil, counts, update)
	write(t, factory, map[string]string{"format": "tuple", "standard-error": "true", "print-identifier": "wc"}, counts, update)
	if stdout.String() != "-U[Hello, 1]\n+U[Hello, null]\n" || stderr.String() != "wc> (false,Hello,1)\nwc> (true,Hello,null)\n" {
		t.Errorf("got %q and %q", &stdout, &stderr)
	}
}

func TestValuesAreSpelledAsInJava(t *testing.T) {
	morning := time.Date(2024, 1, 31, 8, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		typ   row.Type
		value row.Value
		want  string
	}{
		{row.BooleanType, row.Bool(true), "true"},
		{row.StringType, row.String("a\r\n\x1b李"), `a\r\n\u001b李`},
		{row.BytesType, row.String("\x01\xff"), "[1, -1]"},
		{row.Type{Kind: row.KindTime}, row.Int(0), "00:00"},
		{row.Type{Kind: row.KindTimestamp}, row.Time(morning), "2024-01-31T08:00"},
		{row.Type{Kind: row.KindTimestamp}, row.Time(morning.Add(120 * time.Millisecond)), "2024-01-31T08:00:00.120"},
		{row.Type{Kind: row.KindTimestampLTZ}, row.Time(morning), "2024-01-31T08:00:00Z"},
		{row.Type{Kind: row.KindArray, Elem: &row.IntType}, row.List(row.Int(1), row.Null), "[1, null]"},
		{row.Type{Kind: row.KindMultiset, Elem: &row.IntType}, row.List(row.Int(1), row.Int(2), row.Int(3), row.Int(4)), "{1=2, 3=4}"},
		{row.Type{Kind: row.KindRow, Fields: counts.Columns}, row.List(update[0].Row...), "+I[Hello, 1]"},
	} {
		var out bytes.Buffer
		write(t, Factory(&out, nil), nil, &row.Schema{Columns: []row.Column{{Type: c.typ}}}, []changelog.Change{{Row: []row.Value{c.value}}})
		if out.String() != "+I["+c.want+"]\n" {
			t.Errorf("%s: got %q", c.typ, &out)
		}
	}
}

func TestSinksDoNotMixTheirLines(t *testing.T) {
	var out bytes.Buffer
	var sinks sync.WaitGroup
	factory := Factory(&out, &out)
	for range 4 {
		sinks.Go(func() { write(t, factory, nil, counts, slices.Repeat(update, 10_000)) })
	}
	sinks.Wait()
	if out.String() != strings.Repeat("-U[Hello, 1]\n+U[Hello, null]\n", 40_000) {
		t.Error("lines were lost or mixed")
	}
}

func TestAFailedWriteIsNotCounted(t *testing.T) {
	_, closed := io.Pipe()
	_ = closed.Close()
	table, _ := Factory(closed, nil).Open(connector.Definition{Options: connector.NewOptions(nil)})
	if n, err := table.Sink.Write(t.Context(), counts, update); n != 0 || err == nil {
		t.Errorf("wrote %d changes: %v", n, err)
	}
}
