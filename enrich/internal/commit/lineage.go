package commit

import (
	"encoding/json"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
)

// A Lineage says where a table's past begins.
type Lineage struct {
	// Created is the transaction that defined the table, and CreatedAt its time.
	Created   uint64 `json:"created,omitempty"`
	CreatedAt int64  `json:"created_at,omitempty"`
	// Upgraded stands in for those in a table that an older release defined: it is the transaction that first opened it here.
	Upgraded uint64 `json:"upgraded,omitempty"`
	// Loading says that its source has yet to read its first backlog, and Loaded is the transaction that ended that.
	Loading bool   `json:"loading,omitempty"`
	Loaded  uint64 `json:"loaded,omitempty"`
	// FirstPost is the transaction that gave a pushed table its first rows, unless a query had looked it up empty.
	FirstPost uint64 `json:"first_post,omitempty"`
	// Since, if set, is the transaction before which the table's past is not known, whatever the log holds.
	Since uint64 `json:"since,omitempty"`

	// KeySources names the tables that any query has read while it looked a remote table up.
	KeySources []string `json:"key_sources,omitempty"`
	// Edited is the last transaction that dropped or changed such a query.
	Edited uint64 `json:"edited,omitempty"`
	// Gaps lists, oldest first, where an ERASE may have removed answers that former queries were given for other rows.
	Gaps []Gap `json:"gaps,omitempty"`
}

// A Gap says that events up to the transaction Through may have had answers which an ERASE removed.
type Gap struct {
	Through uint64 `json:"through"`
	// Seen is the last transaction before the ERASE's script. Erased is its own, which logged the answers that it fetched.
	Seen   uint64 `json:"seen"`
	Erased uint64 `json:"erased"`
}

// MayHaveLost reports whether an ERASE may have removed the answer that an event had, given when its key's first
// remaining answer was logged. Of the answers that it has seen, an ERASE removes all of a key's or none.
func (l *Lineage) MayHaveLost(event, firstAnswer uint64) bool {
	i := slices.IndexFunc(l.Gaps, func(g Gap) bool { return event <= g.Through })
	return i >= 0 && firstAnswer > l.Gaps[i].Seen && firstAnswer != l.Gaps[i].Erased
}

// DecodeLineage reads what is stored under LineageKey, which may be nil.
func DecodeLineage(stored []byte) (l Lineage) {
	if stored != nil {
		if err := json.Unmarshal(stored, &l); err != nil {
			panic(err) // the engine wrote it
		}
	}
	return l
}

// LineageKey is where a table's lineage is in the cursors' map.
func LineageKey(table uint64) []byte { return CursorKey(table, lineageSuffix) }

// SaveLineage stores a table's lineage.
func (tx *WriteTx) SaveLineage(table uint64, l Lineage) {
	tx.Put(catalog.CursorsMap, LineageKey(table), catalog.MustMarshal(l))
}

func (tx *WriteTx) lineage(table uint64) Lineage {
	return DecodeLineage(tx.Map(catalog.CursorsMap).Get(LineageKey(table)))
}

// noteLoaded ends a table's first load with the open transaction.
func (tx *WriteTx) noteLoaded(table *catalog.Relation) {
	if l := tx.lineage(table.ID); l.Loading {
		l.Loading, l.Loaded = false, tx.open
		tx.SaveLineage(table.ID, l)
	}
}

// noteFirstPost is called before a write to a pushed table. If that is its first, it stands in for a first load.
func (tx *Tx) noteFirstPost(table *catalog.Relation) {
	if table.Runtime.LastChange.Load() > 0 || table.Runtime.RowCount.Load() > 0 || table.Link.Source != nil {
		return
	}
	tx.Numbered(func(tx *WriteTx) {
		if l := tx.lineage(table.ID); l.Created > 0 && tx.db.Journal.Floor(table.ID) == 0 && !tx.db.Catalog().LooksUp(table) {
			l.FirstPost = tx.open
			tx.SaveLineage(table.ID, l)
		}
	})
}

// BeginLineages gives one to each table that an older release defined. That release kept neither the answers of a
// remote table, nor the versions that a transaction overwrote.
func (tx *WriteTx) BeginLineages() {
	c := tx.db.Catalog()
	for _, r := range c.Ordered {
		if !r.Kind.IsTable() || r.Kind == catalog.System || tx.Get(catalog.CursorsMap, LineageKey(r.ID)) != nil {
			continue
		}
		l := Lineage{Upgraded: tx.open}
		lacksVersions := r.Kind == catalog.Updating && r.Watermark != nil && r.Runtime.LastChange.Load() > 0
		if lacksVersions || (r.Kind == catalog.Remote && c.LooksUp(r)) {
			l.Since = tx.open
		}
		tx.SaveLineage(r.ID, l)
	}
}
