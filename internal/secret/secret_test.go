package secret

import (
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
		{"url", "redis://u:hunter2@host?pwd=${DB}", "redis://u:******@host?pwd=${DB}"},
	} {
		if got := Shown(c[0], c[1]); got != c[2] {
			t.Errorf("%s = %s is shown as %s", c[0], c[1], got)
		}
	}
}
