package enrich

import (
	"strings"
	"testing"
)

func FuzzCursorsAndPageTokens(f *testing.F) {
	h := newHarness(f)
	h.sql("CREATE TABLE s (n INT); CREATE VIEW counted AS SELECT n, COUNT(*) AS c FROM s GROUP BY n")
	h.must(h.post(Post{Table: "s"}, `{"n": 1} {"n": 2} {"n": 3}`))
	reader := h.reader("counted")
	// A cursor is a reader's own prefix and then a transaction's number.
	own, foreign := strings.TrimSuffix(reader.Cursor(0), "0"), strings.TrimSuffix(h.reader("s").Cursor(0), "0")
	if _, resumes := reader.Resume(own + "1"); !resumes {
		f.Fatal("the reader's own cursor does not resume")
	}
	for _, text := range []string{"", "0", "1", "-1", "99", "18446744073709551616", "\x00\xff", "AAAAAAAA"} {
		f.Add(text, int64(len(text))-1)
	}
	f.Fuzz(func(t *testing.T, text string, skip int64) {
		for _, cursor := range []string{text, foreign + text} {
			if _, resumes := reader.Resume(cursor); resumes && !strings.HasPrefix(cursor, own) {
				t.Errorf("a foreign cursor resumes: %q", cursor)
			}
		}
		if seq, resumes := reader.Resume(own + text); resumes && seq > reader.Head() {
			t.Errorf("%q resumes in the future, at %d", text, seq)
		}
		// The second token has a right checksum, so that what it holds is reached.
		for _, token := range []string{text, forgePageToken(reader, text, skip)} {
			if page, err := reader.Page(t.Context(), token, 10, nil); err == nil && len(page.Rows) > 3 {
				t.Errorf("after %q, a view of 3 rows has %d", token, len(page.Rows))
			}
		}
	})
}
