package secret

import "slices"

// UsesSecret reports whether a value takes a variable whose name marks it as secret.
func UsesSecret(written string) bool {
	return slices.ContainsFunc(Variable.FindAllStringSubmatch(written, -1), func(found []string) bool { return secretName.MatchString(found[1]) })
}
