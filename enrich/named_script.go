package enrich

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/sql"
)

// A named script is remembered as a fingerprint of each statement, so that the next run does only what is new.

func (d *draft) fingerprint(statement sql.Statement) string {
	text := statement.Canonical()
	if _, isTable := statement.(*sql.CreateTable); isTable && strings.Contains(text, "'path'") { // a moved script names other files
		text += "\x00" + d.script.Dir
	}
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

func (d *draft) fingerprints() []string {
	prints := make([]string, len(d.statements))
	for i, statement := range d.statements {
		prints[i] = d.fingerprint(statement)
	}
	return prints
}

func (d *draft) isUnchanged() bool {
	return d.script.Name != "" && slices.Equal(d.applied, d.fingerprints())
}

// loadApplied is called by the committer.
func (d *draft) loadApplied() {
	if stored := d.engine.store.Live.Map(idScripts).Get([]byte(d.script.Name)); stored != nil {
		if err := json.Unmarshal(stored, &d.applied); err != nil {
			panic(err) // the engine wrote it
		}
	}
}

// alreadyApplied reports whether the last run of this script had the statement, and its effect still stands.
func (d *draft) alreadyApplied(statement sql.Statement) bool {
	i := slices.Index(d.applied, d.fingerprint(statement))
	if i < 0 || !changesAnything(statement) {
		return false
	}
	d.applied = slices.Delete(d.applied, i, i+1)
	target := func(name sql.ObjectName) *relation { return match(d.relations, name.String()) }
	switch s := statement.(type) {
	case *sql.CreateTable:
		return target(s.Name) != nil
	case *sql.CreateView:
		return target(s.Name) != nil
	case *sql.CreateMonitor:
		return target(s.Name) != nil
	case *sql.Alter:
		return target(s.Name) == nil || !d.created[target(s.Name).Name]
	case *sql.Insert:
		r := target(s.Table)
		if isValues(s) {
			return r != nil && d.base.byName[r.Name] != nil && d.base.byName[r.Name].shared == r.shared
		}
		return r != nil && r.query != nil
	}
	return true
}
