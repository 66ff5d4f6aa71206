package cli

import (
	"strings"
	"testing"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/format/decode"
	jsonformat "github.com/joinery/joinery/internal/format/json"
	"github.com/joinery/joinery/row"
)

func TestSize(t *testing.T) {
	for text, want := range map[string]Size{"0": 0, "512": 512, "256MB": 256 << 20, "1.5 gib": 3 << 29, "2k": 2048} {
		var got Size
		if err := got.Set(text); err != nil || got != want {
			t.Errorf("%s: got %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "MB", "-1MB", "1,5GB", "5 parsecs", "99999999TB"} {
		if new(Size).Set(text) == nil {
			t.Errorf("%q was taken for a size", text)
		}
	}
}

func TestMigrateRefusesAURLWithoutQuotingIt(t *testing.T) {
	for _, url := range []string{
		"postgres://localhost/hush", "jdbc:mysql://me:hush@localhost", "jdbc:mysql://localhost/shop?password=a&hush",
		"jdbc:mysql://localhost/shop?sslMode=hush", "jdbc:mysql://hush",
	} {
		if err := (Migration{URL: url}).Run(t.Context(), new(strings.Builder)); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func TestTheSampleEventIsValidForEveryType(t *testing.T) {
	engine, err := enrich.Open(enrich.Config{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer engine.Close()
	var hints strings.Builder
	printHints(&hints, engine, "http://localhost", false)
	if strings.Contains(hints.String(), "curl") ||
		!strings.Contains(hints.String(), "console is at http://localhost/ ") || !strings.Contains(hints.String(), "no tables yet") {
		t.Errorf("with no view, got %s", &hints)
	}
	_, err = engine.Exec(t.Context(), enrich.Script{SQL: "CREATE TABLE `it's` (" + `
		a BOOLEAN, b TINYINT, c DECIMAL(2, 2), d DECIMAL(3, 2), e DOUBLE, f CHAR(1), g BYTES, h DATE, i TIME,
		j TIMESTAMP(3), k TIMESTAMP_LTZ(3), l ARRAY<ROW<x INT>>, m MAP<STRING, INT>);` +
		"CREATE VIEW plain AS SELECT b FROM `it's`; CREATE VIEW total AS SELECT SUM(b) AS n FROM plain"})
	if err != nil {
		t.Fatal(err)
	}
	hints.Reset()
	printHints(&hints, engine, "http://localhost", false)
	if text := hints.String(); strings.Contains(text, "no tables yet") ||
		!strings.Contains(text, "views/total/changes") || !strings.Contains(text, "tables/it%27s/events") {
		t.Errorf("got %s", text)
	}
	info, err := engine.Info(enrich.KindTable, "it's")
	if err != nil {
		t.Fatal(err)
	}
	batch := row.Batch{Width: len(info.Schema.Columns)}
	if _, err := decode.NewDecoder(info.Schema).Decode([]byte(sampleObject(info.Schema.Columns)), decode.Settings{NewParser: jsonformat.NewParser}, &batch); err != nil {
		t.Error(err)
	}
}
