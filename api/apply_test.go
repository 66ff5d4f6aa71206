package api

import (
	"strings"
	"testing"
)

func TestApplyTakesEveryFormOfBody(t *testing.T) {
	f := start(t, "")
	const form = "multipart/form-data; boundary=b"
	part := func(name, text string) string {
		return "--b\r\nContent-Disposition: form-data; name=file; filename=\"" + name + "\"\r\n\r\n" + text + "\r\n"
	}
	f.Do("POST", "/v1/apply?dry_run=true", wordCount).Is(200, `"dry_run":true`, `{"kind":"view","name":"counts","change":"is created"}`)
	f.Get("/v1/views/counts").Is(404)
	f.Do("POST", "/v1/apply?name=sql/words.sql", wordCount).Is(200, `"file":"words.sql"`, `"name":"counts","change":"is created"`)
	f.Do("POST", "/v1/apply?name=words.sql", wordCount).Is(200, `"plan":[]`)
	f.Do("POST", "/v1/apply", `{"sql": "CREATE TABLE a (n INT)"}`).Is(200, `"file":"apply.sql"`)
	f.Do("POST", "/v1/apply", `{"files": [{"name": "b.sql", "sql": "CREATE TABLE b (n INT)"}]}`).Is(200, `"name":"b"`)
	files := part("c.sql", "CREATE TABLE c (n INT)") + part("d.sql", "CREATE VIEW d AS SELECT n FROM c")
	f.Do("POST", "/v1/apply", files, "Content-Type", form).Is(400, "the form cannot be read")
	f.Do("POST", "/v1/apply", files+"--b--\r\n", "Content-Type", form).Is(200, `"name":"c"`, `"name":"d"`)
	f.Get("/v1/views/counts").Is(200)

	for body, detail := range map[string]string{
		"":                              "there is no script",
		"\xff":                          "not UTF-8",
		`{"file": []}`:                  "unknown field",
		`{"files": [{"sql": "RESET"}]}`: "needs a file name",
		`{"files": [{"name": "x/a.sql", "sql": "RESET"}, {"name": "y/a.sql", "sql": "RESET"}]}`: "two files",
	} {
		f.Do("POST", "/v1/apply", body).Is(400, detail)
	}
	f.Do("POST", "/v1/apply", `{"files": [`+strings.Repeat(`{},`, maxScriptFiles)+`{}]}`).Is(413)
	f.Do("POST", "/v1/apply?dry_run=maybe", wordCount).Is(400, "true or false")
	f.Do("POST", "/v1/apply?dry_run=true&name=bad.sql", "SELECT x;\nSELECT y").Is(400, `"file":"bad.sql"`, `"others":[{`, `"line":2`)
}

func TestAReplacementSaysWhatItDid(t *testing.T) {
	f := start(t, wordCount)
	f.SQL("CREATE OR REPLACE VIEW counts AS SELECT COUNT(*) AS n FROM words").Is(200, `"plan":[{"kind":"view","name":"counts","change":"is rebuilt`)
}
