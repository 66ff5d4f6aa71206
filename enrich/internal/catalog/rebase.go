package catalog

import (
	"maps"
	"slices"
	"strings"
)

// Scripts run at once, each on an Edit of the catalog that it began with. One that finds another catalog published
// by the time it has finished goes on from that, if it would have done the same there.

// changedNames lists the relations that two versions of a catalog do not share.
func changedNames(before, after map[string]*Relation) (names []string) {
	for name, r := range before {
		if after[name] != r {
			names = append(names, name)
		}
	}
	for name := range after {
		if before[name] == nil {
			names = append(names, name)
		}
	}
	return names
}

// A nameSet ignores letter case, as a statement may.
type nameSet map[string]bool

func (s nameSet) add(name string)      { s[strings.ToLower(name)] = true }
func (s nameSet) has(name string) bool { return s[strings.ToLower(name)] }

// sources names all that a relation is defined in terms of. It may be nil.
func (r *Relation) sources() (names []string) {
	if r == nil {
		return nil
	}
	for _, source := range append(r.Upstream(), r) {
		names = append(names, source.Name)
		if source.Monitor != "" {
			names = append(names, source.Monitor)
		}
	}
	return names
}

// Conflicts reports whether a later catalog has changed anything that the edit has used, or has built on anything that
// it changes. Besides definitions, the edit changes the rows of the relations in filled.
func (e *Edit) Conflicts(later *Catalog, filled []string) bool {
	if later == e.Base {
		return false
	}
	written, used := nameSet{}, nameSet{}
	for _, name := range append(changedNames(e.Base.ByName, e.Relations), filled...) {
		written.add(name)
		used.add(name)
	}
	maps.Copy(used, e.sought)
	for _, relations := range []map[string]*Relation{e.Base.ByName, e.Relations} {
		for name, r := range relations {
			if written.has(name) || e.sought.has(name) {
				for _, source := range r.sources() {
					used.add(source)
				}
			}
		}
	}
	return slices.ContainsFunc(changedNames(e.Base.ByName, later.ByName), func(name string) bool {
		return used.has(name) || slices.ContainsFunc(later.ByName[name].sources(), written.has)
	})
}

// Rebase makes it the same edit of a later catalog, with which it does not conflict.
func (e *Edit) Rebase(later *Catalog) {
	relations := maps.Clone(later.ByName)
	for _, name := range changedNames(e.Base.ByName, e.Relations) {
		if r := e.Relations[name]; r != nil {
			relations[name] = r
		} else {
			delete(relations, name)
		}
	}
	e.Base, e.Relations = later, relations
}
