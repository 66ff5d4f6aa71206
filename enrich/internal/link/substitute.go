package link

import (
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/secret"
)

// A Substitution is given a table's options, or one setting, as written. It returns them with no variable left.
// One that it leaves out counts as not set.
type Substitution func(written map[string]string) (map[string]string, error)

// Expand is the function Expand, unless the Opener has a Substitute.
func (o *Opener) Expand(options catalog.Options) (map[string]string, secret.Set, error) {
	if o.Substitute == nil {
		return Expand(options)
	}
	written := map[string]string{}
	for _, option := range options {
		written[option.Key] = option.Value
	}
	values, err := o.Substitute(written)
	return values, nil, err
}
