package statement

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/secret"
)

// keepRights lets a --sql file be applied again over HTTP. An option that is still as a trusted script wrote it keeps
// that script's rights, so long as the table's address is the same, since otherwise its variables could be sent anywhere.
// A variable may also be taken from another table at that address, as LIKE would take it.
func (s *Session) keepRights(def *catalog.Definition) error {
	if s.Script.Trusted || s.Script.Name == "" {
		return nil
	}
	address, published := s.Executor.Links.AddressOptions(), s.Draft.Base.ByName[def.Name]
	def.Options = slices.Clone(def.Options)
	for i, opt := range def.Options {
		if opt.Trusted || opt.Literal {
			continue
		}
		var lenders []*catalog.Relation
		if published != nil {
			lenders = append(lenders, published)
		}
		variable := secret.Private(opt.Value)
		if variable != "" {
			lenders = append(lenders, s.Draft.Base.Ordered...)
		}
		isWritten := func(old catalog.Option) bool { return old.Trusted && old.Key == opt.Key && old.Value == opt.Value }
		lender := slices.IndexFunc(lenders, func(r *catalog.Relation) bool {
			return slices.ContainsFunc(r.Options, isWritten) && r.Options.SameIn(def.Options, address...)
		})
		if lender >= 0 {
			options := lenders[lender].Options
			def.Options[i] = options[slices.IndexFunc(options, isWritten)]
		} else if variable != "" && published != nil && slices.ContainsFunc(published.Options, isWritten) {
			return link.OptionError(opt.Key, "uses ${%s}, so the address of %s can be changed only in a --sql file, by a restart or SIGHUP", variable, def.Name)
		}
	}
	return nil
}

// trustsSetting reports whether a SET has a trusted script's rights, which it keeps in a script of the same name.
func (s *Session) trustsSetting(script Script, written *sql.Option) bool {
	record := s.records.byName[script.Name]
	return script.Trusted || record != nil && slices.Contains(record.Settings, settingText(written))
}

// trustedSettings returns a script's next scriptRecord.Settings.
func (s *Session) trustedSettings(script Script) (settings []string) {
	if !script.Trusted {
		return s.records.of(script.Name).Settings
	}
	for statement, step := range s.steps {
		set, ok := statement.(*sql.Set)
		if ok && set.Option != nil && s.scripts[step.file].Name == script.Name && secret.Private(set.Option.Value) != "" {
			settings = append(settings, settingText(set.Option))
		}
	}
	slices.Sort(settings)
	return settings
}

func settingText(written *sql.Option) string { return written.Key + "=" + written.Value }
