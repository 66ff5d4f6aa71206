package journal

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/joinery/joinery/internal/disk"
)

// Policy says what Trim may remove.
type Policy struct {
	// Needed reports whether a channel's records in one segment must stay.
	Needed func(channel uint64, extent Extent) bool
	// Exists reports whether a channel can still be read.
	Exists func(channel uint64) bool
	// Eager rewrites a segment for a small gain, where otherwise half of it must go.
	Eager bool
	// Room, if set, returns the size of the largest copy that the disk can take.
	Room func() int64
}

// minRotation is the least waste for which the segment being written is closed early.
const minRotation = 1 << 20

// Trim removes records that are no longer needed. Transactions keep their numbers, so cursors stay valid.
func (j *Journal) Trim(policy Policy) error {
	j.trimming.Lock()
	defer j.trimming.Unlock()
	j.index.RLock()
	active := j.segments[len(j.segments)-1]
	waste, worthwhile := policy.waste(active)
	j.index.RUnlock()
	if worthwhile && (waste >= minRotation || policy.Eager) {
		j.Rotate()
	}
	j.index.RLock()
	full := slices.Clone(j.segments[:len(j.segments)-1])
	j.index.RUnlock()
	// The smallest copies go first, so that on a full disk each makes room for the next.
	var due []*segment
	kept := map[*segment]int64{}
	for _, s := range full {
		if waste, worthwhile := policy.waste(s); worthwhile {
			due, kept[s] = append(due, s), s.Size-waste
		}
	}
	slices.SortStableFunc(due, func(a, b *segment) int { return cmp.Compare(kept[a], kept[b]) })
	for _, s := range due {
		if kept[s] == 0 || policy.Room == nil || kept[s] <= policy.Room() {
			if err := j.trim(s, policy); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p Policy) waste(s *segment) (bytes int64, worthwhile bool) {
	for channel, extent := range s.Channels {
		if !p.Needed(channel, *extent) {
			bytes += extent.Bytes
		}
	}
	return bytes, bytes > s.Size/2 || (p.Eager && bytes > s.Size/16)
}

func (j *Journal) trim(s *segment, policy Policy) error {
	cuts := map[uint64]uint64{}
	for channel, extent := range s.Channels {
		if !policy.Needed(channel, *extent) {
			cuts[channel] = extent.LastSeq
		}
	}
	return j.rewrite(s, cuts, nil, policy.Exists)
}

// rewrite replaces a full segment by a patched copy. Cuts gives, by channel, the last transaction that is left out.
func (j *Journal) rewrite(s *segment, cuts map[uint64]uint64, patches Patches, exists func(uint64) bool) error {
	j.index.RLock()
	floors := maps.Clone(j.floors)
	j.index.RUnlock()
	keepsAny := false
	for channel, extent := range s.Channels {
		keepsAny = keepsAny || extent.LastSeq > cuts[channel]
		floors[channel] = max(floors[channel], cuts[channel])
	}
	maps.DeleteFunc(floors, func(channel, floor uint64) bool { return floor == 0 || !exists(channel) })
	// The floors go to disk first: after a crash, a reader may be reset needlessly but never misses a gap.
	err := disk.Replace(disk.Freeing(j.fs), j.fs.PathJoin(j.dir, floorsFile), func(w io.Writer) error { return json.NewEncoder(w).Encode(floors) })
	if err != nil {
		return err
	}
	var smaller *segment
	if keepsAny {
		if smaller, err = j.copyRecords(s, cuts, patches); err != nil {
			return err
		}
	}
	if err := j.fs.Remove(j.path(s, indexSuffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := disk.SyncDir(j.fs, j.dir); err != nil {
		return err
	}
	if err := j.swap(s, smaller, floors); err != nil {
		return err
	}
	if err := disk.SyncDir(j.fs, j.dir); err != nil || smaller == nil {
		return err
	}
	return j.saveIndex(smaller)
}

func (j *Journal) copyRecords(s *segment, cuts map[uint64]uint64, patches Patches) (*segment, error) {
	smaller, places := newSegment(s.first), map[uint64]Place{}
	return smaller, disk.WriteSynced(disk.Freeing(j.fs), j.path(s, segmentSuffix+disk.TempSuffix), func(w io.Writer) error {
		out := bufio.NewWriterSize(w, 256<<10)
		err := j.scan(s, 0, s.Size, func(r Record, raw []byte) error {
			if r.Seq <= cuts[r.Channel] {
				return nil
			}
			places[r.Channel] = places[r.Channel].next(r)
			if patched := patches.Apply(places[r.Channel], r.Payload); len(patched) != len(r.Payload) {
				r.Payload = patched
				raw = appendRecord(nil, r, header(raw).synced())
				if r.Commit {
					header(raw).setFlags(flagCommit)
				}
			}
			smaller.note(r, int64(len(raw)))
			_, err := out.Write(raw)
			return err
		})
		return errors.Join(err, out.Flush())
	})
}

// swap puts smaller in the place of s, or removes s if it is nil.
func (j *Journal) swap(s, smaller *segment, floors map[uint64]uint64) error {
	j.index.Lock()
	defer j.index.Unlock()
	j.floors = floors
	path, at := j.path(s, segmentSuffix), slices.Index(j.segments, s)
	if smaller == nil {
		j.segments = slices.Delete(j.segments, at, at+1)
		return j.fs.Remove(path)
	}
	if err := j.fs.Rename(path+disk.TempSuffix, path); err != nil {
		return err
	}
	j.segments[at] = smaller
	return nil
}

// HoldTrimming keeps every file as it is until release is called.
func (j *Journal) HoldTrimming() (release func()) {
	j.trimming.Lock()
	return j.trimming.Unlock
}

// Link makes hard links in dir to the log's files, and returns how much of each is durable, by name.
// The caller holds trimming.
func (j *Journal) Link(dir string) (map[string]int64, error) {
	j.index.RLock()
	defer j.index.RUnlock()
	sizes, err := map[string]int64{}, j.fs.MkdirAll(dir, 0o700)
	link := func(path string, size int64) error {
		sizes[j.fs.PathBase(path)] = size
		return j.fs.Link(path, j.fs.PathJoin(dir, j.fs.PathBase(path)))
	}
	for _, s := range j.segments {
		err = errors.Join(err, link(j.path(s, segmentSuffix), s.Size))
	}
	if floors, absent := j.fs.Stat(j.fs.PathJoin(j.dir, floorsFile)); absent == nil {
		err = errors.Join(err, link(j.fs.PathJoin(j.dir, floorsFile), floors.Size()))
	}
	return sizes, err
}
