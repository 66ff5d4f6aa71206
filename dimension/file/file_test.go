package file_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/file"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

var shops = row.Schema{Columns: []row.Column{{Name: "id", Type: row.IntType}, {Name: "city", Type: row.StringType}}, Key: []int{0}}

type table struct {
	*testing.T
	connector.Dimension
	path   string
	onEmit func()
}

func options(name string, pairs ...string) *connector.Options {
	values := map[string]string{"path": name}
	for i := 0; i < len(pairs); i += 2 {
		values[pairs[i]] = pairs[i+1]
	}
	return connector.NewOptions(values)
}

func newTable(t *testing.T, name string, pairs ...string) *table {
	o, path := options(name, pairs...), filepath.Join(t.TempDir(), name)
	o.ResolvePath = func(string) (string, error) { return path, nil }
	d, err := file.New(connector.Definition{Name: "shops", Schema: shops, Options: o})
	if _, optionErr := o.Check(); err != nil || optionErr != nil {
		t.Fatal(err, optionErr)
	}
	return &table{T: t, Dimension: d, path: path, onEmit: func() {}}
}

// write replaces the file's text and gives it an age.
func (tb *table) write(text string, age time.Duration) {
	at := time.Now().Add(-age)
	if err := errors.Join(os.WriteFile(tb.path, []byte(text), 0o600), os.Chtimes(tb.path, at, at)); err != nil {
		tb.Error(err)
	}
}

func (tb *table) scan(reason connector.Reason, commit bool) (string, error) {
	var rows []string
	version, err := tb.Scan(tb.Context(), connector.Scan{Schema: &shops, Reason: reason}, func(b *row.Batch) error {
		for i := range b.Len() {
			id, city := codec.AppendText(nil, &row.IntType, b.Row(i)[0]), codec.AppendText(nil, &row.StringType, b.Row(i)[1])
			rows = append(rows, string(id)+"="+string(city))
		}
		tb.onEmit()
		return nil
	})
	if err != nil {
		return "", err
	}
	version.Settle(commit)
	return strings.Join(rows, " "), nil
}

// expect commits a scan whose rows must be want, or whose error must contain what follows "!".
func (tb *table) expect(reason connector.Reason, want string) {
	tb.Helper()
	got, err := tb.scan(reason, true)
	fragment, fails := strings.CutPrefix(want, "!")
	if fails != (err != nil) || fails && !strings.Contains(err.Error(), fragment) || !fails && got != want {
		tb.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

func TestReading(t *testing.T) {
	const both = "1=Oslo 2=Rome"
	for _, c := range []struct {
		name, text, want string
		options          []string
	}{
		{"a.csv", "1,Oslo\n2,Rome", both, nil},
		{"a.csv", "Shops;\r\n\r\nCITY;Id\r\nOslo;1\r\nRome;2\r\n", both, nil},
		{"a.tsv", "1\tOslo\n2\tRome\n", both, nil},
		{"a.csv", "1,city\n2,id\n", "1=city 2=id", nil},
		{"a.csv.gz", zipped("1,Oslo\n2,Rome\n"), both, nil},
		{"a.json", `[{"id":1,"city":"Oslo"}, {"id":2,"city":"Rome"}]`, both, nil},
		{"a", `{"id":1,"city":"Oslo"}{"id":2,"city":"Rome"}`, both, []string{"format", "json"}},
		{"a.csv", "# note\n1:'a:b'\n2:-\n", "1=a:b 2=NULL", []string{
			"csv.field-delimiter", ":", "csv.quote-character", "'", "csv.allow-comments", "true", "csv.null-literal", "-"}},
		{"a.csv", "1,\"a\\,b\n", `1="a,b`, []string{"csv.disable-quote-character", "true", "csv.escape-character", `\`}},
		{"a.csv", "no,town\n1,Oslo\n2,Rome\n", both, []string{"csv.header", "skip"}},
		{"a.csv", "1,Oslo\nx,Bern\n2,Rome\n", both, []string{"csv.ignore-parse-errors", "true"}},
		{"a.csv", "1,Troms\xF8\n", "1=Tromsø", []string{"charset", "latin1"}},
		{"a.csv", "1,Troms\xF8\n", "!'charset' = 'windows-1252'", nil},
		{"a.csv", "1,Oslo\nx,Bern\n", "!file 'a.csv': line 2: field id: ", nil},
		{"a.csv", "id,town\n1,Oslo\n", "!field city: the header does not name it", nil},
		{"a.json", "[\n{\"id\":1},\n{\"id\":\"x\"}]", "!line 3: field id", nil},
		{"a.json", `{"id":1}`, "!field city: it is missing", []string{"json.fail-on-missing-field", "true"}},
		{"a.csv", "1,Oslo\n2", "!line 2: the last row is cut short", []string{"csv.ignore-parse-errors", "true"}},
		{"a.csv", "1,Oslo\n2,\"Ro", "!never closed", nil},
		{"a.json", "{\"id\":1}\n{\"id\":2,\"ci", "!cut short", []string{"json.ignore-parse-errors", "true"}},
		{"a.json", `[{"id":1}`, "!cut short", nil},
		{"a.csv.gz", zipped("1,Oslo\n2,Rome\n")[:25], "!cut short", nil},
	} {
		tb := newTable(t, c.name, c.options...)
		tb.write(c.text, 0)
		tb.expect(connector.Manual, c.want)
	}
}

func TestBadDefinitions(t *testing.T) {
	for want, o := range map[string]*connector.Options{
		"'format' is required":                options("shops.dat"),
		`'csv.field-delimiter' is "ab", but`:  options("a.csv", "csv.field-delimiter", "ab"),
		"unknown option 'csv.allow-comments'": options("a.json", "csv.allow-comments", "true"),
		"'date-order' is \"ymd\", but must ":  options("a.csv", "date-order", "ymd"),
	} {
		if _, err := file.New(connector.Definition{Schema: shops, Options: o}); err != nil {
			t.Fatal(err)
		}
		if _, err := o.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := file.New(connector.Definition{Options: options("a.csv")}); err == nil {
		t.Error("a table without columns was taken")
	}
}

func TestMissingFileIsNamedAsWritten(t *testing.T) {
	tb := newTable(t, "a.csv")
	_, err := tb.scan(connector.FirstLoad, true)
	if !errors.Is(err, fs.ErrNotExist) || strings.Contains(err.Error(), filepath.Dir(tb.path)) {
		t.Errorf("got %v", err)
	}
}

func TestPeriodicScansSkipOnlyWhatIsCommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tb, start := newTable(t, "a.csv"), time.Now()
		tb.write("1,Oslo\n", 0)
		if _, err := tb.scan(connector.FirstLoad, false); err != nil {
			t.Fatal(err)
		}
		tb.expect(connector.Periodic, "1=Oslo")
		tb.write("1,Rome\n", time.Since(start)) // within one tick of the file system's clock
		tb.expect(connector.Periodic, "1=Rome")
		time.Sleep(5 * time.Second)
		tb.expect(connector.Periodic, "!unchanged")
		tb.expect(connector.Manual, "1=Rome")
		tb.write("1,Bern\n", time.Since(start)) // by a copy that keeps times
		time.Sleep(time.Minute)
		tb.expect(connector.Periodic, "1=Bern")
	})
}

func TestHalfWrittenFileChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tb := newTable(t, "a.csv")
		tb.write("1,Oslo\n", time.Hour)
		tb.expect(connector.FirstLoad, "1=Oslo")

		tb.write("1,Os", 0)
		time.AfterFunc(100*time.Millisecond, func() { tb.write("1,Oslo\n2,Rome\n", 0) })
		tb.expect(connector.Periodic, "!still being written")

		tb.onEmit = func() { tb.write("3,Bern\n", 0) }
		tb.expect(connector.Manual, "!still being written")

		tb.write("", time.Hour)
		tb.expect(connector.Periodic, "!no rows")
		tb.expect(connector.Manual, "")
	})
}
