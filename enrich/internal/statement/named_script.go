package statement

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/secret"
)

// A named script is remembered as a fingerprint of each statement, so that the next run does only what is new.

func (p *parsedScript) fingerprints() []string {
	if p.prints != nil {
		return p.prints
	}
	for i, statement := range p.Statements {
		text := statement.Canonical()
		if in := p.scopes[i]; in != (catalog.Scope{}) {
			text += "\x00" + in.String()
		}
		switch stmt := statement.(type) {
		case *sql.CreateTable:
			for _, option := range p.folded[stmt] {
				text += "\x00'" + option.Key + "'" + option.Value
			}
			if stmt.Query != nil {
				text += p.settingsAt(i).String()
			}
			if strings.Contains(text, "'path'") { // a moved script names other files
				text += "\x00" + p.Script.Dir
			}
		case *sql.CreateView:
			text += p.settingsAt(i).String()
		case *sql.Insert:
			for _, also := range stmt.Also {
				text += "\x00" + also.Canonical()
			}
			if !IsValues(stmt) {
				text += p.settingsAt(i).String()
			}
		}
		sum := sha256.Sum256([]byte(text))
		p.prints = append(p.prints, hex.EncodeToString(sum[:16]))
	}
	return p.prints
}

func (s *Session) isUnchanged() bool {
	if s.Script.Name == "" || !slices.Equal(s.applied, s.fingerprints()) {
		return false
	}
	for position := range s.Statements {
		if s.meansSomethingNew(position) {
			return false
		}
	}
	return true
}

// meansSomethingNew reports whether a CREATE TABLE with the same text now gives another table, because a variable
// or the session's zone has changed.
func (s *Session) meansSomethingNew(position int) bool {
	create, ok := s.Statements[position].(*sql.CreateTable)
	if !ok || create.IfNotExists {
		return false
	}
	table := s.Draft.Match(create.Name.String())
	if table == nil || table.Link == nil {
		return false
	}
	return table.Link.Outdated && secret.Variable.MatchString(create.Canonical()) || table.Link.Traits.Zoned && zonePrint(table.Zone) != s.settingsAt(position).zone
}

// printedSettings is what each setting that changes a query's meaning adds to its fingerprint.
type printedSettings struct{ ttl, idle, zone string }

func (p printedSettings) String() string { return p.ttl + p.idle + p.zone }

// settingsAt returns what the statements before a position have set.
func (p *parsedScript) settingsAt(position int) printedSettings {
	if p.printed == nil {
		set := map[string]string{}
		for _, statement := range p.Statements {
			printed := printedSettings{ttl: set[catalog.StateTTLKey], zone: zonePrint(set[catalog.TimeZoneKey])}
			if idle, isSet := set[catalog.IdleTimeoutKey]; isSet {
				printed.idle = "\x00" + idle
			}
			p.printed = append(p.printed, printed)
			if stmt, ok := statement.(*sql.Set); ok && stmt.Option != nil {
				set[stmt.Option.Key] = stmt.Option.Value
			} else if stmt, ok := statement.(*sql.Reset); ok {
				maps.DeleteFunc(set, func(key, _ string) bool { return stmt.Option == nil || stmt.Option.Key == key })
			}
		}
	}
	return p.printed[position]
}

// alreadyApplied reports whether the last run of this script had the statement, and its effect still stands.
func (s *Session) alreadyApplied(position int) bool {
	if len(s.applied) == 0 {
		return false
	}
	statement, i := s.Statements[position], slices.Index(s.applied, s.fingerprints()[position])
	if i < 0 || !ChangesAnything(statement) {
		return false
	}
	s.applied = slices.Delete(s.applied, i, i+1)
	target := func(name sql.ObjectName) *catalog.Relation { return s.Draft.Match(name.String()) }
	switch stmt := statement.(type) {
	case *sql.CreateNamespace:
		return s.databases.has(stmt.Kind, stmt.Name.Parts)
	case *sql.CreateTable:
		if stmt.Like != nil && target(stmt.Like.Table) != nil && target(stmt.Like.Table) != s.Draft.Base.ByName[target(stmt.Like.Table).Name] {
			return false // it follows the table that it is like
		}
		return target(stmt.Name) != nil && !s.meansSomethingNew(position)
	case *sql.CreateView:
		return target(stmt.Name) != nil
	case *sql.CreateMonitor:
		return target(stmt.Name) != nil
	case *sql.Alter:
		return target(stmt.Name) == nil || !s.created[target(stmt.Name).Name]
	case *sql.Insert:
		r := target(stmt.Table)
		if IsValues(stmt) {
			return r != nil && s.Draft.Base.ByName[r.Name] != nil && s.Draft.Base.ByName[r.Name].Runtime == r.Runtime
		}
		return r != nil && r.Query != nil
	}
	return true
}

// zonePrint is what a setting of the zone adds to a statement's fingerprint.
func zonePrint(name string) string {
	if zone, _ := expr.ParseZone(name); zone == nil {
		return ""
	}
	return "\x01" + name
}

func (p *parsedScript) loadApplied(tx *commit.ReadTx) {
	if p.Script.Name == "" {
		return
	}
	if stored := tx.Get(catalog.ScriptsMap, []byte(p.Script.Name)); stored != nil {
		if err := json.Unmarshal(stored, &p.applied); err != nil {
			panic(err) // the engine wrote it
		}
	}
}
