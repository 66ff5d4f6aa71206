package secret

// Fill replaces each variable as Expand does, but from values, and never from the environment.
// It asks unset for the text of one that has neither a value nor a default.
func Fill(written string, values map[string]string, unset func(name string) string) (string, error) {
	return replace(written, func(ref reference) (string, error) {
		switch text, isSet := values[ref.name]; {
		case text == "" && ref.hasDefault:
			return Fill(ref.fallback, values, unset)
		case !isSet:
			return unset(ref.name), nil
		default:
			return text, nil
		}
	})
}
