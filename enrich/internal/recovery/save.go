package recovery

import (
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
)

// SaveCatalog writes the definitions that differ between two catalogs to the open transaction.
func SaveCatalog(tx *commit.WriteTx, before, after *catalog.Catalog) {
	stored := tx.Map(catalog.DefinitionsMap)
	for name := range before.ByName {
		if after.ByName[name] == nil {
			stored.Delete([]byte(name))
		}
	}
	for _, r := range after.Ordered {
		if before.ByName[r.Name] != r {
			saveDefinition(tx, r)
		}
	}
}

func saveDefinition(tx *commit.WriteTx, r *catalog.Relation) {
	tx.Put(catalog.DefinitionsMap, []byte(r.Name), catalog.MustMarshal(storeCollations(tx, r.Definition)))
}

// storeCollations returns a definition with its collations moved out. They are never deleted: a server has a few hundred at most.
func storeCollations(tx *commit.WriteTx, def catalog.Definition) catalog.Definition {
	def.Schema.Columns, def.Collations = slices.Clone(def.Schema.Columns), make([]string, len(def.Schema.Columns))
	for i := range def.Schema.Columns {
		if t := &def.Schema.Columns[i].Type; t.Collation != nil {
			encoded := catalog.MustMarshal(t.Collation)
			def.Collations[i] = fmt.Sprintf("%s-%08x", t.Collation.Name, crc32.ChecksumIEEE(encoded))
			tx.Put(catalog.CollationsMap, []byte(def.Collations[i]), encoded)
			t.Collation = nil
		}
	}
	return def
}

// SaveLoaded stores what loading the catalog has changed, before anything can come to depend on it.
func SaveLoaded(db *commit.DB) {
	db.Journal.Await(db.Write(func(tx *commit.WriteTx) {
		tx.BeginLineages()
		for _, r := range db.Catalog().Ordered {
			tx.SaveExpiryStatus(r)
			if r.Traits != nil { // the next start compares its traits with these
				saveDefinition(tx, r)
			}
		}
	}))
}
