package registry

import (
	"testing"

	"github.com/joinery/joinery/internal/format/decode"
)

func TestTheFormatOfAPost(t *testing.T) {
	const form = "application/x-www-form-urlencoded"
	for _, c := range []struct {
		mediaType, body string
		columns         int
		want            string
	}{
		{form, "\xEF\xBB\xBF {}", 1, "json"}, {"", "\xFF\xFE[\x00]\x00", 2, "json"}, {"application/x-ndjson", "x", 2, "json"},
		{"application/vnd.api+json", "x", 2, "json"}, {"text/plain", "{}", 2, "json"}, {"text/plain", "{}", 1, "raw"},
		{"text/csv", "a", 1, "csv"}, {"text/tab-separated-values", "a", 1, "csv"}, {form, "a,b\nx,1", 2, "csv"},
		{form, "a,bx,1", 2, ""}, {"application/xml", "<a/>", 2, ""},
	} {
		f, err := OfPost(c.mediaType, []byte(c.body), new(decode.Settings), c.columns)
		if (err != nil) != (c.want == "") || f != Named(c.want) {
			t.Errorf("%q, %q: got %v, %v", c.mediaType, c.body, f, err)
		}
	}
}

func TestEveryFormatHasWhatItsUsesNeed(t *testing.T) {
	for _, f := range all {
		switch {
		case Named(f.Name) != f:
			t.Errorf("two formats are named %s", f.Name)
		case f.Output == nil, f.NewParser == nil && f.Input == nil:
			t.Errorf("%s cannot be both written and read", f.Name)
		case Text(f) != (len(f.MediaTypes) > 0), files(f) && !Text(f):
			t.Errorf("%s needs a parser and a media type together, and a parser for its files", f.Name)
		}
	}
}
