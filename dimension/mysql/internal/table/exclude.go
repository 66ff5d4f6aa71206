package table

// A pattern that misses its column serves what it was meant to hide, so the likely slips are refused.

import (
	"regexp"
	"slices"
	"strings"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql/internal/sqltype"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// ExcludeOption leaves columns out of an inferred schema.
const ExcludeOption = "exclude-columns"

var (
	repeatCount = regexp.MustCompile(`\{\d+,\d*\}`)
	// listSyntax is what people put between or around names, and a regular expression takes for part of one.
	listSyntax = regexp.MustCompile("[,;`\n]|(^|\\|)\\s|\\s(\\||$)")
)

// readExclusion returns nil for none.
func readExclusion(options *connector.Options) *regexp.Regexp {
	if listSyntax.MatchString(repeatCount.ReplaceAllString(options.String(ExcludeOption, ""), "")) {
		options.Fail(ExcludeOption, `is one regular expression, as in users\.pin|users\.card, with no commas, quotes or spaces around the names`)
	}
	return ReadPattern(options, ExcludeOption)
}

// keptColumns applies 'exclude-columns'. A column that it matches in any of the shards is left out of all.
func (t *Source) keptColumns(found Layout, shards []*Source) (sqltype.Columns, error) {
	if t.excluded == nil {
		return found.Columns, nil
	}
	var kept sqltype.Columns
	for _, column := range found.Columns {
		excluded := slices.ContainsFunc(shards, func(shard *Source) bool { return t.excluded.MatchString(shard.Name + "." + column.Name) })
		switch {
		case excluded && slices.Contains(found.Key, column.Name):
			return nil, problem.New(problem.BadSQL, "'%s' matches %s, which is in the primary key of %s; narrow the pattern",
				ExcludeOption, row.QuoteName(column.Name), t.Label)
		case excluded:
		case t.justMisses(column.Name):
			return nil, problem.New(problem.BadSQL, "'%s' seems meant for %s of %s, but is matched against table.column, in MySQL's own case; write %s",
				ExcludeOption, row.QuoteName(column.Name), t.Label, regexp.QuoteMeta(t.Name+"."+column.Name))
		default:
			kept = append(kept, column)
		}
	}
	if len(kept) == 0 {
		return nil, problem.New(problem.BadSQL, "'%s' matches every column of %s; narrow the pattern", ExcludeOption, t.Label)
	}
	return kept, nil
}

// justMisses reports whether the pattern has a column by its bare name, with its database, or in another case.
func (t *Source) justMisses(column string) bool {
	spellings := []string{column}
	for _, other := range []string{strings.ToLower(column), strings.ToUpper(column)} {
		if strings.Contains(t.excluded.String(), other) { // and so not by a class such as [A-Z]
			spellings = append(spellings, other)
		}
	}
	return slices.ContainsFunc(spellings, func(name string) bool {
		return slices.ContainsFunc([]string{name, t.Name + "." + name, t.Database + "." + t.Name + "." + name}, t.excluded.MatchString)
	})
}

// checkExcludesSome refuses a pattern that hides nothing.
func (t *Source) checkExcludesSome(found Layout, kept sqltype.Columns) error {
	if t.excluded == nil || !t.mustExclude || len(kept) < len(found.Columns) {
		return nil
	}
	return problem.New(problem.BadSQL, "'%s' matches no column of %s; it is a regular expression that must match the whole of a name such as %s",
		ExcludeOption, t.Label, t.Name+"."+kept[len(kept)-1].Name)
}

// ReadPattern returns an option as an expression that must match a whole name, or nil if it is empty or bad.
func ReadPattern(options *connector.Options, key string) *regexp.Regexp {
	text := options.String(key, "")
	if text == "" {
		return nil
	}
	pattern, err := wholeNamePattern(text)
	if err != nil {
		options.Fail(key, "must be a regular expression, with | between choices and .* for any text: %s",
			strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	return pattern
}

func wholeNamePattern(text string) (*regexp.Regexp, error) {
	// Parsing it alone first keeps a stray parenthesis from escaping the anchors.
	if _, err := regexp.Compile(text); err != nil {
		return nil, err
	}
	return regexp.Compile(`^(?s:` + text + `)$`)
}
