package enrich

import "testing"

func FuzzCursorsAndPageTokens(f *testing.F) {
	h := newHarness(f)
	h.sql("CREATE TABLE s (n INT); CREATE VIEW counted AS SELECT n, COUNT(*) AS c FROM s GROUP BY n")
	h.must(h.post(Post{Table: "s"}, `{"n": 1} {"n": 2} {"n": 3}`))
	reader := h.reader("counted")
	for _, text := range []string{"", "0", "1", "-1", "99", "18446744073709551616", "\x00\xff", "AAAAAAAA"} {
		f.Add(text, int64(len(text))-1)
	}
	f.Fuzz(func(t *testing.T, text string, skip int64) {
		if _, resumes := reader.Resume("x" + text); resumes {
			t.Errorf("a foreign cursor resumes: %q", text)
		}
		if seq, resumes := reader.Resume(reader.token + "-" + text); resumes && seq > reader.Head() {
			t.Errorf("%q resumes in the future, at %d", text, seq)
		}
		// The second token has a right checksum, so that what it holds is reached.
		for _, token := range []string{text, reader.pageToken([]byte(text), skip)} {
			if page, err := reader.Page(t.Context(), token, 10, nil); err == nil && len(page.Rows) > 3 {
				t.Errorf("after %q, a view of 3 rows has %d", token, len(page.Rows))
			}
		}
	})
}
