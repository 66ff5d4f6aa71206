package statement

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/build"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

const (
	maxScripts = 10_000
	// maxRemoved bounds the statements that a record remembers once they are taken out of its script.
	maxRemoved = 1000
)

// A scriptRecord is what the data folder keeps about a named script.
type scriptRecord struct {
	// Ran lists its statements that define nothing, and Removed the lasting ones that it used to have.
	Ran     oneShots `json:"ran,omitempty"`
	Removed oneShots `json:"removed,omitempty"`
	// Objects and Inserts name, in lower case, the relations and the sinks' queries that it was the last to define.
	Objects []string `json:"objects,omitempty"`
	Inserts []string `json:"inserts,omitempty"`
	// Settings lists the SETs with variables that it had when it was last trusted.
	Settings []string `json:"settings,omitempty"`
	// isFormer marks the record of an earlier release, which was a fingerprint of every statement.
	isFormer bool
}

type oneShot struct {
	Print   string `json:"print"`
	Lasting bool   `json:"lasting,omitempty"`
	// Table is the ID of the one that a VALUES was written to.
	Table uint64 `json:"table,omitempty"`
}

type oneShots []oneShot

// take removes and returns an entry with one of the fingerprints, so that each entry accounts for one statement.
func (list *oneShots) take(prints []string) *oneShot {
	i := slices.IndexFunc(*list, func(o oneShot) bool { return slices.Contains(prints, o.Print) })
	if i < 0 {
		return nil
	}
	taken := (*list)[i]
	copy((*list)[1:], (*list)[:i]) // the match is usually near the front, since scripts keep their order
	*list = (*list)[1:]
	return &taken
}

// records holds those of all the scripts that the folder has seen.
type records struct {
	stored map[string][]byte
	byName map[string]*scriptRecord
}

func (r *records) load(tx *commit.ReadTx) {
	r.stored, r.byName = storedRecords(tx), map[string]*scriptRecord{}
	for name, encoded := range r.stored {
		r.byName[name] = decodeRecord(encoded)
	}
}

func storedRecords(tx *commit.ReadTx) map[string][]byte {
	stored, view := map[string][]byte{}, tx.View(catalog.ScriptsMap)
	defer view.Close()
	view.Scan(nil, func(name, encoded []byte) bool {
		if string(name) != databasesKey {
			stored[string(name)] = bytes.Clone(encoded)
		}
		return true
	})
	return stored
}

func decodeRecord(encoded []byte) *scriptRecord {
	var record scriptRecord
	var prints []string
	record.isFormer = json.Unmarshal(encoded, &prints) == nil
	for _, print := range prints {
		record.Ran = append(record.Ran, oneShot{Print: print, Lasting: true})
	}
	if !record.isFormer {
		if err := json.Unmarshal(encoded, &record); err != nil {
			panic(err) // the engine wrote it
		}
	}
	return &record
}

func (r *records) of(name string) *scriptRecord {
	if r.byName[name] == nil {
		r.byName[name] = &scriptRecord{}
	}
	return r.byName[name]
}

// updateRecords works out the records that this apply changes, and lists what its scripts have left behind.
func (s *Session) updateRecords() error {
	next := map[string]*scriptRecord{}
	for name, encoded := range s.records.stored {
		// A script that is not part of this apply may be applied again, so it keeps what another has copied from it.
		if record := decodeRecord(encoded); !record.isFormer {
			next[name] = record
		}
	}
	for _, script := range s.scripts {
		old := s.records.of(script.Name)
		removed := append(old.Removed, slices.DeleteFunc(old.Ran, func(o oneShot) bool { return !o.Lasting })...)
		next[script.Name] = &scriptRecord{Removed: removed[max(0, len(removed)-maxRemoved):], Objects: old.Objects, Inserts: old.Inserts}
		next[script.Name].Settings = s.trustedSettings(script)
	}
	if len(s.records.byName) > maxScripts {
		return problem.New(problem.TooLarge, "a data folder remembers at most %d scripts; apply this one under a name that it knows", maxScripts)
	}
	relations := map[string]*catalog.Relation{}
	for name, r := range s.Draft.Relations {
		relations[strings.ToLower(name)] = r
	}
	created := maps.Clone(s.described.objects)
	maps.DeleteFunc(created, func(_ string, statement sql.Statement) bool { _, is := statement.(*sql.Alter); return is })
	for _, record := range next {
		record.Objects = slices.DeleteFunc(record.Objects, func(key string) bool { return relations[key] == nil || created[key] != nil })
		record.Inserts = slices.DeleteFunc(record.Inserts, func(key string) bool {
			return relations[key] == nil || relations[key].Query == nil || s.described.inserts[key] != nil
		})
	}
	for _, script := range s.scripts {
		s.listLeftBehind(script.Name, next[script.Name], relations)
	}
	for _, statement := range s.oneShots {
		step := s.steps[statement]
		if insert, ok := statement.(*sql.Insert); ok && relations[keyOf(insert.Table)] != nil {
			step.recorded.Table = relations[keyOf(insert.Table)].ID
		}
		record := next[s.scripts[step.file].Name]
		record.Ran = append(record.Ran, step.recorded)
	}
	for key, statement := range created {
		record := next[s.scripts[s.steps[statement].file].Name]
		record.Objects = append(record.Objects, key)
	}
	for key, statement := range s.described.inserts {
		record := next[s.scripts[s.steps[statement].file].Name]
		record.Inserts = append(record.Inserts, key)
	}
	for name, record := range next {
		if encoded := record.encode(); !bytes.Equal(encoded, s.records.stored[name]) {
			s.changedRecords[name] = encoded
		}
	}
	return nil
}

// encode sorts the names first, so that the same record always has the same bytes.
func (r *scriptRecord) encode() []byte {
	slices.Sort(r.Objects)
	slices.Sort(r.Inserts)
	return catalog.MustMarshal(r)
}

// listLeftBehind adds to the plan what a script no longer defines. None of it is dropped, since it may be wanted.
func (s *Session) listLeftBehind(script string, left *scriptRecord, relations map[string]*catalog.Relation) {
	for _, key := range left.Objects {
		r := relations[key]
		advice := "to remove it, run " + catalog.DropStatement(r)
		readers := slices.DeleteFunc(s.Draft.ReadersOf(r), func(name string) bool { return s.described.objects[strings.ToLower(name)] == nil })
		if len(readers) > 0 {
			advice = catalog.Listed(readers) + " still reads it, so the scripts would fail on a new data folder; put it back"
		}
		s.leftBehind = append(s.leftBehind, build.Effect{Kind: r.Kind.Class(), Name: r.Name, Change: "is no longer in " + script + ", but is kept; " + advice})
	}
	for _, key := range left.Inserts {
		if r := relations[key]; !slices.Contains(left.Objects, key) {
			s.leftBehind = append(s.leftBehind, build.Effect{Kind: r.Kind.Class(), Name: r.Name, Change: "keeps an INSERT that is no longer in " + script + "; to stop it, run " + catalog.DropStatement(r)})
		}
	}
}
