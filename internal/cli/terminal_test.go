package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestAStatementEndsOnlyAtItsOwnSemicolon(t *testing.T) {
	for script, want := range map[string][]string{
		"SELECT ';', `a;b` -- it's; here\n  FROM t; /* ; */": {"SELECT ';', `a;b` FROM t", ""},
		"SELECT 'it''s\n;":                                         {"SELECT 'it''s\n;"},
		"SELECT /*+ hint */ 1;; /*/ ;":                             {"SELECT /*+ hint */ 1", "/*/ ;"},
		"begin statement set; INSERT INTO a SELECT 1;":             {"begin statement set; INSERT INTO a SELECT 1;"},
		"EXECUTE STATEMENT SET BEGIN INSERT INTO a SELECT 1; END;": {"EXECUTE STATEMENT SET BEGIN INSERT INTO a SELECT 1; END", ""},
	} {
		if statements, rest := splitStatements(script); !slices.Equal(append(statements, rest), want) {
			t.Errorf("%q gave %q and %q", script, statements, rest)
		}
	}
}

func TestTheBarShowsWhatIsLeft(t *testing.T) {
	if got, want := progressLine(500, 25, 100, 10*time.Second), "[======                  ]  25%  500 events  50/s  30s left"; got != want {
		t.Errorf("got %q", got)
	}
}

func TestTailPrintsACutTransactionOnce(t *testing.T) {
	long := strings.Repeat("x", maxHeldBytes)
	half := `data: {"seq":2,"more":true,"changes":[{"op":"+I","row":{"a":"` + long + `"}}]}` + "\n\n"
	var connections atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		switch fmt.Sprint(connections.Add(1), r.URL.Query().Get("from")) {
		case "1":
			fmt.Fprint(w, "id: one\n"+`data: {"seq":1,"reset":true,"changes":[]}`+"\n\n"+half+"id: two\ndata: {")
		case "2one":
			fmt.Fprint(w, half+"id: two\n"+`data: {"seq":2,"changes":[{"op":"-D","row":{"a":"\u001b`+"\u009b"+`"}}]}`+"\n\n")
			fmt.Fprint(w, "id: three\n"+`data: {"seq":3,"reset":true,"changes":[]}`+"\n\n")
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	defer server.Close()
	var out, notes strings.Builder
	err := Tail{Remote: Remote{URL: server.URL}, Streams: Streams{Out: &out, Err: &notes}, Output: "text"}.Run(t.Context(), "v")
	got := strings.ReplaceAll(out.String(), long, "long")
	if want := "+I  a=long\n" + `-D  a="\u001b\u009b"` + "\n-- reset: the rows below replace all those above\n"; err == nil || got != want {
		t.Errorf("got %v and %.200q", err, got)
	}
}
