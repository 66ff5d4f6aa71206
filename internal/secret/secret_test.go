package secret

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEveryFormOfASecretIsHidden(t *testing.T) {
	t.Setenv("JOINERY_SECRET_A", "from-the-environment")
	var hidden Set
	for key, written := range map[string]string{
		"topic":                       "${JOINERY_SECRET_A}",
		"url":                         "jdbc:mysql://u:in-url@db/s?password=in-url-too",
		"properties.sasl.jaas.config": `Module required password="in-jaas";`,
		"password":                    "two\n  words",
		"token":                       "abc",
	} {
		if _, err := hidden.Expand(key, written, false); err != nil {
			t.Fatal(err)
		}
	}
	got := hidden.Hide("from-the-environment, in-url, in-url-too, in-jaas, two words, abc")
	if want := strings.Repeat("******, ", 5) + "abc"; got != want {
		t.Errorf("Hide = %q, want %q", got, want)
	}
}

func TestAVariableAtFaultStaysAsWritten(t *testing.T) {
	t.Setenv("OTHER", "value")
	for _, c := range []struct {
		written, want, fault string
		trusted              bool
	}{
		{"${OTHER}", "${OTHER}", "may use only variables", false},
		{"${OTHER:-x}", "${OTHER:-x}", "may use only variables", false},
		{"${UNSET:-x}", "${UNSET:-x}", "may use only variables", false},
		{"${JOINERY_SECRET_UNSET:-${OTHER}}", "${JOINERY_SECRET_UNSET:-${OTHER}}", "may use only variables", false},
		{"${OTHER:-x", "${OTHER:-x", "no closing }", true},
		{"${JOINERY_SECRET_UNSET}/${OTHER}", "${JOINERY_SECRET_UNSET}/value", "is not set", true},
	} {
		got, err := new(Set).Expand("path", c.written, c.trusted)
		if got != c.want || err == nil || !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%s = %q, %v", c.written, got, err)
		}
	}
}

func TestShownKeepsReferences(t *testing.T) {
	for _, c := range [][3]string{
		{"password", "hunter2", "******"},
		{"password", "${DB}", "${DB}"},
		{"password", "${DB:-hunter2}", "${DB:-******}"},
		{"password", "${DB:-${OLD:-hunter2}}", "${DB:-${OLD:-******}}"},
		{"password", "${DB:-hunter2", "******"},
		{"topic", "${TOPIC:-orders}-${API_TOKEN:-hunter2}", "${TOPIC:-orders}-${API_TOKEN:-******}"},
		{"url", "redis://${USER:-u}:${PW:-hunter2}@${HOST:-db}:1", "redis://${USER:-u}:${PW:-******}@${HOST:-db}:1"},
		{"url", "${URL:-jdbc:mysql://db/s?password=hunter2}", "${URL:-jdbc:mysql://db/s?password=******}"},
		{"url", "redis://u:hunter2@host?pwd=${DB}", "redis://u:******@host?pwd=${DB}"},
	} {
		if got := Shown(c[0], c[1]); got != c[2] {
			t.Errorf("%s = %s is shown as %s", c[0], c[1], got)
		}
	}
}

func TestADefaultStandsForAVariableThatIsUnsetOrEmpty(t *testing.T) {
	t.Setenv("SET", "value")
	t.Setenv("EMPTY", "")
	for written, want := range map[string]string{
		"${SET:-x}": "value", "${EMPTY:-x}": "x", "${UNSET:-a:-b}/${SET}": "a:-b/value", "${UNSET:-}": "", "${EMPTY}": "",
		"${UNSET:-${SET}}": "value", "${SET:-${UNSET}}": "value", "${UNSET:-[a-z]{2}}": "[a-z]{2}",
	} {
		if got, err := new(Set).Expand("path", written, true); got != want || err != nil {
			t.Errorf("%s = %q, %v; want %q", written, got, err, want)
		}
	}
	var hidden Set
	if _, err := hidden.Expand("password", "${UNSET:-hunter2}", true); err != nil || !hidden.FoundIn("hunter2") {
		t.Errorf("a default password is not hidden: %v", err)
	}
}

func TestAVariableMayBeGivenAsAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "password")
	t.Setenv("DB_FILE", path)
	if _, err := new(Set).Expand("password", "${DB:-x}", true); err == nil || !strings.Contains(err.Error(), "DB_FILE") {
		t.Errorf("a missing file gives %v", err)
	}
	if err := os.WriteFile(path, []byte("hunter2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := new(Set).Expand("password", "${DB}", true); got != "hunter2" || err != nil {
		t.Errorf("Expand = %q, %v", got, err)
	}
}
