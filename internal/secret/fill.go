package secret

import (
	"fmt"
	"strings"
)

// Fill replaces each variable as Expand does, but from values, and never from the environment.
// It asks unset for the text of one that has neither a value nor a default.
func Fill(written string, values map[string]string, unset func(name string) string) (string, error) {
	var filled strings.Builder
	from := 0
	for _, ref := range references(written) {
		text, isSet := values[ref.name]
		if text == "" && ref.hasDefault {
			text, _ = Fill(ref.fallback, values, unset) // what is within a closed reference is closed too
		} else if !isSet {
			text = unset(ref.name)
		}
		filled.WriteString(written[from:ref.start] + text)
		from = ref.end
	}
	if open := Variable.FindStringSubmatch(written[from:]); open != nil {
		return "", fmt.Errorf("gives ${%s} a default with no closing }", open[1])
	}
	return filled.String() + written[from:], nil
}
