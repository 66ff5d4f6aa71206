package enrich

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/consume"
	"github.com/joinery/joinery/enrich/internal/engine"
	"github.com/joinery/joinery/enrich/internal/folder"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/enrich/internal/recovery"
	"github.com/joinery/joinery/enrich/internal/upkeep"
	"github.com/joinery/joinery/internal/disk"
	"github.com/joinery/joinery/internal/store"
)

// This file has all that the tests use of the engine's internals.

const (
	currentFormat = folder.FormatVersion
	errorsTable   = catalog.FailuresName
)

func (h *harness) tryOpen() (*Engine, error) {
	files := vfs.FS(h.files)
	if h.disk != nil {
		files = h.disk
	}
	if h.faults != nil {
		files = errorfs.Wrap(files, h.faults)
	}
	parts, err := engine.LoadFrom(h.config, files, h.segmentSize)
	if err != nil {
		return nil, err
	}
	if h.abandoning != nil {
		parts.DB.GraceTime = 0
	}
	return &Engine{parts}, parts.Start()
}

func (h *harness) db() *commit.DB     { return h.parts.DB }
func (h *harness) stopWork()          { h.db().Drain() }
func (h *harness) checkpoint()        { h.must(h.db().Checkpoint()) }
func (h *harness) trim(tight bool)    { h.db().Trim(tight) }
func (h *harness) measureSpace()      { h.db().MeasureSpace() }
func (h *harness) rotateLog()         { h.db().Journal.Rotate() }
func (h *harness) logBytes() int      { return int(h.db().Journal.Bytes()) }
func (h *harness) sinksBehind() error { return h.parts.AwaitSinks(context.Background(), 0) }
func (h *harness) drainSinks()        { h.must(h.parts.AwaitSinks(context.Background(), 10*time.Second)) }
func (h *harness) drainSources()      { h.must(consume.AwaitSources(context.Background(), h.db())) }

// tryUpkeep checkpoints and trims as the engine's own goroutine does.
func (h *harness) tryUpkeep() error {
	return h.db().Use(func() error {
		h.checkpoint()
		h.trim(false)
		return nil
	})
}

// tidy does what the engine's own goroutines do in a full folder. A step that finds no room is left out.
func (h *harness) tidy() {
	if h.db().Checkpoint() == nil && !h.db().Folder.Reserve.RanOut() {
		if err := h.db().Compact(context.Background()); !disk.IsFull(err) {
			h.must(err)
		}
	}
	h.trim(true)
	h.measureSpace()
}

func (h *harness) reserveBytes() int64 { return h.db().Folder.Reserve.Bytes() }

func (h *harness) relation(name string) *catalog.Relation { return h.db().Catalog().ByName[name] }
func (h *harness) relationID(name string) uint64          { return h.relation(name).ID }
func (h *harness) hasCaughtUp(sink string) bool           { return h.db().IsDelivered(h.relationID(sink)) }
func (h *harness) isRewritten(sink string) bool           { return h.relation(sink).IsRewritten() }
func (h *harness) sinkReader(sink string) Reader          { return read.ReaderOf(h.db(), h.relation(sink)) }
func (h *harness) lastError(name string) string           { return h.relation(name).LastError() }
func (h *harness) progressBytes(table uint64) int64 {
	return h.db().Journal.Extent(commit.ProgressChannel(table)).Bytes
}

func forgePageToken(r Reader, position string, skip int64) string {
	body := append(binary.AppendVarint(nil, skip), position...)
	sum := crc32.ChecksumIEEE(append([]byte(strings.TrimSuffix(r.Cursor(0), "-0")), body...))
	return base64.RawURLEncoding.EncodeToString(append(binary.BigEndian.AppendUint32(nil, sum), body...))
}

func (h *harness) stampFormat(format int) {
	h.must(disk.Replace(h.files, filepath.Join(h.config.Dir, "joinery.json"), func(w io.Writer) error {
		_, err := fmt.Fprintf(w, `{"format":%d}`, format)
		return err
	}))
}

// sweepKeys removes the idempotency and deduplication keys that have expired.
func (h *harness) sweepKeys() { upkeep.SweepKeys(context.Background(), h.db()) }

// storedKeys counts the idempotency and deduplication keys.
func (h *harness) storedKeys() (keys int) {
	h.db().Write(func(tx *commit.WriteTx) {
		keys = countEntries(tx.Map(catalog.RepliesMap), tx.Map(catalog.DedupKeysMap))
	})
	return keys
}

func (h *harness) stateEntries(view string) (entries int) {
	r := h.relation(view)
	h.must(h.db().ReadState(context.Background(), r.ID, func(*commit.StateTx) { entries = countEntries(r.Maps()...) }))
	return entries
}

func countEntries(maps ...*store.Map) (entries int) {
	for _, m := range maps {
		view := m.View()
		view.Scan(nil, func(_, _ []byte) bool {
			entries++
			return true
		})
		view.Close()
	}
	return entries
}

func (h *harness) hasSinkState(sink string) bool {
	return h.db().Get(catalog.CursorsMap, []byte("state of "+sink)) != nil
}

func (h *harness) storedPartitions(table uint64) []string {
	return commit.PartitionNames(h.db().Get(catalog.CursorsMap, commit.CursorKey(table, commit.PartitionsSuffix)))
}

// copyView creates a view with another's query and idle timeout.
func (h *harness) copyView(view, name string) {
	h.t.Helper()
	def, setting := h.relation(view).Statement, ""
	if def.Idle > 0 {
		setting = fmt.Sprintf("SET '%s' = '%d ms';", catalog.IdleTimeoutKey, def.Idle.Milliseconds())
	}
	h.sql(setting + "CREATE VIEW " + name + " AS " + def.SQL)
}

// storeShortWatermarks stores only the first 16 bytes of each watermark, as older releases did.
func (h *harness) storeShortWatermarks() {
	for _, q := range h.db().Catalog().Timed {
		h.must(h.db().Commit(context.Background(), q.ID, commit.Appending, func(*commit.Tx, *commit.Flow) {
			state := q.Program.Timeline.Clocks[0].State
			state.Put(nil, slices.Clone(state.Get(nil)[:16]))
		}))
	}
}

// storeEdited stores a copy of each relation after edit has changed it.
func (h *harness) storeEdited(edit func(*catalog.Relation)) {
	h.db().Write(func(tx *commit.WriteTx) {
		c := h.db().Catalog()
		edited := &catalog.Catalog{ByName: c.ByName}
		for _, r := range c.Ordered {
			if r.Kind != catalog.System {
				copied := *r
				edit(&copied)
				edited.Ordered = append(edited.Ordered, &copied)
			}
		}
		recovery.SaveCatalog(tx, c, edited)
	})
	h.db().Sync()
}

// storeWithoutExpiredMaps stores every query as the first release did, with no maps about forgotten rows.
func (h *harness) storeWithoutExpiredMaps() (removed int) {
	h.storeEdited(func(r *catalog.Relation) {
		if r.Statement == nil {
			return
		}
		stored, def := r.Statement, *r.Statement
		r.Statement, def.Layout, def.State = &def, nil, nil
		for i, layout := range stored.Layout {
			if !plan.MayStartEmpty(layout) {
				def.Layout, def.State = append(def.Layout, layout), append(def.State, stored.State[i])
			}
		}
		removed += len(stored.State) - len(def.State)
	})
	return removed
}

// storeOtherLayout stores some queries as a release with another planner would have.
func (h *harness) storeOtherLayout(names ...string) {
	h.storeEdited(func(r *catalog.Relation) {
		if slices.Contains(names, r.Name) {
			def := *r.Statement
			def.Layout, r.Statement = slices.Concat([]string{"something else"}, def.Layout[1:]), &def
		}
	})
}

// forgetTraits makes the stored definitions those of a format-1 folder.
func (h *harness) forgetTraits() {
	h.storeEdited(func(r *catalog.Relation) { r.Traits = nil })
}

// forgetKeyIndexes makes the stored catalog that of a format-1 folder, which has none.
func (h *harness) forgetKeyIndexes() {
	h.db().Write(func(tx *commit.WriteTx) {
		for _, r := range h.db().Catalog().Ordered {
			if r.IsKeyIndex() {
				tx.Map(catalog.DefinitionsMap).Delete([]byte(r.Name))
			}
		}
	})
}

// forgetLineages makes the stored tables those of a format-1 folder, whose past was never noted.
func (h *harness) forgetLineages() {
	h.db().Write(func(tx *commit.WriteTx) {
		for _, r := range h.db().Catalog().Ordered {
			tx.Map(catalog.CursorsMap).Delete(commit.LineageKey(r.ID))
		}
	})
}

func (h *harness) pass(d time.Duration) {
	h.clock.Add(d.Microseconds())
	h.timePassed = true
	h.must(upkeep.ExpireState(context.Background(), h.db()))
	h.must(h.db().FireTimers(context.Background(), operator.Ticking))
}

// backupOf archives a data folder that no engine has open.
func (h *harness) backupOf(dir string) io.Reader {
	var backup bytes.Buffer
	h.must(folder.WriteBackup(context.Background(), &backup, dir, 0, nil))
	return &backup
}

func (h *harness) hasErased() bool { return h.db().LastErasure() > 0 }
