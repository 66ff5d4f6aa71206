package enrich

import (
	"regexp"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// A table is read, or written, once for all its queries, so an OPTIONS hint cannot hold for one of them alone. Where
// every use in the script that creates a table sets an option alike, that option becomes the table's.

var (
	hintText   = regexp.MustCompile(`/\*\+(?:'[^']*'|[^'])*?\*/`)
	hintOption = regexp.MustCompile(`'([^']*)'\s*=\s*'((?:[^']|'')*)'`)
)

// maskHints hides the passwords in a query's hints.
func maskHints(query string) string {
	return hintText.ReplaceAllStringFunc(query, func(hint string) string {
		return hintOption.ReplaceAllStringFunc(hint, func(pair string) string {
			parts := hintOption.FindStringSubmatch(pair)
			return "'" + parts[1] + "' = '" + option{Key: parts[1], Value: parts[2]}.shown() + "'"
		})
	})
}

func hintedOptions(ref *sql.TableRef) (hinted []sql.Option) {
	for _, hint := range ref.Hints {
		if hint.Name == "OPTIONS" {
			hinted = append(hinted, hint.Options...)
		}
	}
	return hinted
}

func tablesOf(statement sql.Statement) (refs []*sql.TableRef) {
	for _, part := range withCompanions(statement) {
		refs = append(refs, part.Tables()...)
	}
	return refs
}

// foldOptionHints finds, for each CREATE TABLE, the hinted options that all its uses agree on.
func (d *draft) foldOptionHints() {
	d.folded = map[*sql.CreateTable][]sql.Option{}
	creates := map[string]*sql.CreateTable{}
	for i, statement := range d.statements {
		refs := tablesOf(statement)
		if create, ok := statement.(*sql.CreateTable); ok && create.Like != nil {
			refs = append(refs, &sql.TableRef{Name: sql.ObjectName{Parts: append([]string{defaultCatalog, defaultDatabase}, create.Like.Table.String())}})
		}
		for _, ref := range refs {
			create, hinted := creates[strings.ToLower(d.scopes[i].qualify(ref.Name).String())], hintedOptions(ref)
			if agreed, used := d.folded[create]; used {
				hinted = slices.DeleteFunc(agreed, func(a sql.Option) bool {
					return !slices.ContainsFunc(hinted, func(b sql.Option) bool { return a.Key == b.Key && a.Value == b.Value })
				})
			}
			if create != nil {
				d.folded[create] = hinted
			}
		}
		if create, ok := statement.(*sql.CreateTable); ok {
			creates[strings.ToLower(create.Name.String())] = create
		}
	}
}

// checkHints refuses an OPTIONS hint that does not hold, and returns warnings for the hints that do nothing.
func (d *draft) checkHints(statement sql.Statement) (warnings []string, err error) {
	for _, part := range withCompanions(statement) {
		for _, s := range part.Selects() {
			warnings = append(warnings, plan.StrayLookupHints(s)...)
		}
		for _, hint := range part.AllHints() {
			if hint.Name == "OPTIONS" && len(hint.Args) > 0 {
				return nil, hint.Errorf(problem.BadSQL, "the hint is written OPTIONS('name' = 'value')")
			}
			placed := func(ref *sql.TableRef) bool {
				return slices.ContainsFunc(ref.Hints, func(h sql.Hint) bool { return h.Pos == hint.Pos })
			}
			onTable := slices.ContainsFunc(part.Tables(), placed)
			if hint.Name == "OPTIONS" && !onTable {
				return nil, hint.Errorf(problem.BadSQL, "an OPTIONS hint goes right after the name of its table")
			}
			if hint.Name != "OPTIONS" && (onTable || (hint.Name != "LOOKUP" && hint.Name != "STATE_TTL")) {
				warnings = append(warnings, "the hint "+hint.Name+" has no effect in Joinery")
			}
		}
	}
	for _, ref := range tablesOf(statement) {
		more, err := d.checkOptionHint(ref)
		if err != nil {
			return nil, err
		}
		warnings = append(warnings, more...)
	}
	return warnings, nil
}

func (d *draft) checkOptionHint(ref *sql.TableRef) (warnings []string, err error) {
	hinted := hintedOptions(ref)
	if len(hinted) == 0 {
		return nil, nil
	}
	table, err := d.find(d.scope().qualify(ref.Name))
	if err != nil {
		return nil, err
	}
	if table.statementKind() != string(sql.KindTable) {
		return nil, hinted[0].Errorf(problem.BadSQL, "an OPTIONS hint needs a table, and %s is a %s", table.Name, table.Kind)
	}
	hinted = slices.DeleteFunc(hinted, func(o sql.Option) bool { return table.Options.get(o.Key) == o.Value })
	if len(hinted) == 0 {
		return nil, nil
	}
	c := tableChange{relation: &relation{definition: table.definition}, options: hinted}
	c.Options = c.Options.with(d.script, hinted)
	l, all, err := d.engine.connect(&c.definition)
	if err != nil {
		return nil, c.explainOption(err)
	}
	l.close(d.engine)
	for _, o := range hinted {
		i := slices.IndexFunc(all, func(warning string) bool { return strings.HasPrefix(warning, "option '"+o.Key+"' has no effect") })
		if i < 0 {
			return nil, o.Errorf(problem.Unsupported, "an OPTIONS hint that sets '%s' for this use of %s alone is not supported; "+
				"ALTER the table, or use another: CREATE TABLE another WITH ('%[1]s' = …) LIKE %[2]s", o.Key, table.Name)
		}
		warnings = append(warnings, all[i])
	}
	return warnings, nil
}
