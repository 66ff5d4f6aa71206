package statement

import (
	"regexp"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/secret"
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
			return "'" + parts[1] + "' = '" + secret.Shown(parts[1], parts[2]) + "'"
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

// foldOptionHints finds, for each CREATE TABLE of one script, the hinted options that all its uses there agree on.
func (p *parsedScript) foldOptionHints(statements []sql.Statement) {
	creates := map[string]*sql.CreateTable{}
	for _, statement := range statements {
		refs := tablesOf(statement)
		if create, ok := statement.(*sql.CreateTable); ok && create.Like != nil {
			refs = append(refs, &sql.TableRef{Name: sql.ObjectName{Parts: append([]string{catalog.DefaultCatalog, catalog.DefaultDatabase}, create.Like.Table.String())}})
		}
		for _, ref := range refs {
			create, hinted := creates[strings.ToLower(p.steps[statement].scope.Qualify(ref.Name).String())], hintedOptions(ref)
			if agreed, used := p.folded[create]; used {
				hinted = slices.DeleteFunc(agreed, func(a sql.Option) bool {
					return !slices.ContainsFunc(hinted, func(b sql.Option) bool { return a.Key == b.Key && a.Value == b.Value })
				})
			}
			if create != nil {
				p.folded[create] = hinted
			}
		}
		if create, ok := statement.(*sql.CreateTable); ok {
			creates[strings.ToLower(create.Name.String())] = create
		}
	}
}

// checkHints refuses an OPTIONS hint that does not hold, and returns warnings for the hints that do nothing.
func (s *Session) checkHints(statement sql.Statement) (warnings []problem.Warning, err error) {
	for _, part := range withCompanions(statement) {
		for _, stmt := range part.Selects() {
			for _, text := range plan.StrayLookupHints(stmt) {
				warnings = append(warnings, noEffect(text))
			}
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
				warnings = append(warnings, noEffect("the hint "+hint.Name+" has no effect in Joinery"))
			}
		}
	}
	for _, ref := range tablesOf(statement) {
		more, err := s.checkOptionHint(ref)
		if err != nil {
			return nil, err
		}
		warnings = append(warnings, more...)
	}
	return warnings, nil
}

func (s *Session) checkOptionHint(ref *sql.TableRef) (warnings []problem.Warning, err error) {
	hinted := hintedOptions(ref)
	if len(hinted) == 0 {
		return nil, nil
	}
	table, err := s.find(s.scope().Qualify(ref.Name))
	if err != nil {
		return nil, err
	}
	if table.StatementKind() != string(sql.KindTable) {
		return nil, hinted[0].Errorf(problem.BadSQL, "an OPTIONS hint needs a table, and %s is a %s", table.Name, table.Kind)
	}
	hinted = slices.DeleteFunc(hinted, func(o sql.Option) bool { return table.Options.Get(o.Key) == o.Value })
	if len(hinted) == 0 {
		return nil, nil
	}
	c := tableChange{Relation: &catalog.Relation{Definition: table.Definition}, options: hinted}
	c.Options = c.Options.With(s.Script.Trusted, s.Script.Dir, hinted)
	l, all, err := s.Executor.Links.Connect(&c.Definition)
	if err != nil {
		return nil, c.explainOption(err)
	}
	link.Close(l)
	for _, o := range hinted {
		i := slices.IndexFunc(all, func(w problem.Warning) bool { return w.Code == problem.NoEffect && w.Key == o.Key })
		if i < 0 {
			return nil, o.Errorf(problem.Unsupported, "an OPTIONS hint that sets '%s' for this use of %s alone is not supported; "+
				"ALTER the table, or use another: CREATE TABLE another WITH ('%[1]s' = …) LIKE %[2]s", o.Key, table.Name)
		}
		warnings = append(warnings, all[i])
	}
	return warnings, nil
}
