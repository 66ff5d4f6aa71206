package commit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/bytesize"
	"github.com/joinery/joinery/internal/problem"
)

// maxHolders is how many of the largest things in a full folder its error names.
const maxHolders = 5

// A holder is something that takes space in the data folder, with the way to make it take less.
type holder struct {
	bytes        int64
	name, advice string
}

// errFull says which bound the folder has reached, and what fills it.
func (db *DB) errFull(prefix string) error {
	limit := fmt.Sprintf("the data folder has reached --max-disk (%s)", bytesize.Format(db.options.MaxDisk))
	remedy := "raise that"
	if db.space.diskIsFull.Load() || db.Folder.Reserve.RanOut() {
		limit = fmt.Sprintf("the disk is nearly full, and the data folder takes %s of it", bytesize.Format(db.space.used.Load()))
		remedy = "make room on the disk"
	}
	var largest []string
	for _, h := range db.largestHolders() {
		largest = append(largest, fmt.Sprintf("%s, %s (%s)", h.name, bytesize.Format(h.bytes), h.advice))
	}
	if len(largest) == 0 {
		return problem.New(problem.DiskFull, "%s%s; %s", prefix, limit, remedy)
	}
	return problem.New(problem.DiskFull, "%s%s; %s, or shrink what holds the most: %s", prefix, limit, remedy, strings.Join(largest, "; "))
}

// largestHolders leaves out those that are not worth acting on.
func (db *DB) largestHolders() []holder {
	holders := []holder{
		{db.store.DiskBytesOfID(catalog.RepliesMap), "the replies to posts with an Idempotency-Key", "each goes after 24 hours; use 'return' on fewer of those posts"},
		{db.store.DiskBytesOfID(catalog.DedupKeysMap), "the values of each 'dedup-key'", "each goes after 24 hours"},
	}
	for _, r := range db.Catalog().Ordered {
		holders = append(holders, db.stateHolder(r), db.logHolder(r))
	}
	slices.SortStableFunc(holders, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
	least := max(holders[0].bytes/100, minShare)
	return slices.DeleteFunc(holders[:min(len(holders), maxHolders)], func(h holder) bool { return h.bytes <= least })
}

func (db *DB) stateHolder(r *catalog.Relation) holder {
	h := holder{bytes: db.StateBytes(r), name: "the rows of the table " + r.Name}
	switch {
	case r.IsKeyIndex() && !r.Unplanned:
		h.name, h.advice = "the index on the key of "+r.Indexed.On, db.stateHolder(r.Inputs[0]).advice
	case r.Query != nil:
		h.name = fmt.Sprintf("the state of the %s %s", r.Kind, r.Name)
		h.advice = stateAdvice(r)
	case r.Kind == catalog.System:
		h.advice = "mend what fails"
	case r.CheckWritable() == nil:
		h.advice = "delete rows with op=delete, or drop it"
	default:
		h.advice = "drop it, or have its source give fewer rows"
	}
	return h
}

func stateAdvice(q *catalog.Relation) string {
	switch {
	case !q.Source.Endless:
		return "delete rows from its tables, or drop it"
	case q.Program.Expires:
		return "shorten its state TTL, or drop it"
	}
	return "give it a state TTL, replace a live join by a lookup, or drop it"
}

// logHolder leaves out history and changelogs, which a full folder lets go by itself.
func (db *DB) logHolder(r *catalog.Relation) holder {
	bytes := db.LogBytes(r)
	switch {
	case r.Kind == catalog.Sink && db.HasUndelivered(r):
		return holder{bytes, "changes still to be delivered to the sink " + r.Name, "they go once they are, or if it is dropped"}
	case !r.KeepsRowsInLog() || r.Kind == catalog.Remote:
		return holder{}
	case r.Query == nil:
		return holder{bytes, "the events of the stream " + r.Name, "shorten its 'retention'"}
	}
	return holder{bytes, fmt.Sprintf("the rows of the %s %s", r.Kind, r.Name), "shorten the 'retention' of its streams, or drop it"}
}

// StateBytes estimates what a relation's state takes on disk, as of the last checkpoint.
func (db *DB) StateBytes(r *catalog.Relation) int64 { return db.store.DiskBytesOf(r.Maps()...) }

// LogBytes returns what a relation's own channels take in the log.
func (db *DB) LogBytes(r *catalog.Relation) (bytes int64) {
	for _, channel := range r.Channels() {
		bytes += db.Journal.Extent(channel).Bytes
	}
	return bytes
}
