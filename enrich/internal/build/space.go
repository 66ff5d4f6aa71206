package build

import (
	"slices"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
)

// A script may not leave the data folder past its bound, unless it leaves it no larger than it was. So a full folder
// takes the edits that free space. What they replace goes only once they are published, and until then both are there.

// A build's size is checked after it has taken in so many rows, or has worked for so long.
const (
	spaceCheckRows     = 4096
	spaceCheckInterval = 20 * time.Millisecond
)

// A growth is what a draft needs to know to work out its size.
type growth struct {
	// excused is the size of the builds that do not count, and excusing says that one is being filled.
	excused  int64
	excusing bool
	// resyncs says that it logs rows although it builds nothing.
	resyncs bool
	// unchecked counts the rows taken in since the last check, which was made at checked.
	unchecked int
	checked   time.Time
}

// checkSpace refuses the script if it has built too much. It is about to replace the published relations of some names.
func (d *Draft) checkSpace(replacing ...string) error {
	d.unchecked, d.checked = 0, time.Now()
	if d.Dry {
		return nil
	}
	g := commit.Growth{Unwritten: d.group.Unflushed() + d.unloggedBytes()}
	if !d.excusing {
		g.Added, g.Freed = d.builtBytes()-d.excused, d.freedBytes(replacing)
	}
	return d.db.CheckGrowth(g)
}

// checkSpaceAfter is checkSpace for a loop, which says how many rows it has just taken in.
func (d *Draft) checkSpaceAfter(rows int, replacing ...string) error {
	d.unchecked += rows
	if d.unchecked < spaceCheckRows {
		return nil
	}
	return d.checkSpace(replacing...)
}

// watchSpace is for the middle of a step, in which a few rows can give very many. It leaves alone a one-off query,
// the commit, and the rebuilds at a start, which must be able to fail one by one.
func (d *Draft) watchSpace() error {
	if d.flow.Pinned != nil || len(d.builds) == 0 || d.hold != nil || d.Unattended || time.Since(d.checked) < spaceCheckInterval {
		return nil
	}
	return d.checkSpace()
}

// checkSpaceToPublish lets a script that builds and writes nothing pass, however full the disk is.
func (d *Draft) checkSpaceToPublish() error {
	if len(d.deferred) > 0 {
		if err := d.db.CheckSpace(); err != nil {
			return err
		}
	}
	if len(d.builds) == 0 && !d.resyncs {
		return nil
	}
	return d.checkSpace()
}

func (d *Draft) builtBytes() int64 { return d.group.DiskBytes() + d.unloggedBytes() }

func (d *Draft) unloggedBytes() (bytes int64) {
	for _, b := range d.builds {
		if b.rows != nil {
			bytes += b.rows.Bytes()
		}
	}
	for _, set := range d.sinks.sets {
		bytes += set.Bytes()
	}
	return bytes
}

// freedBytes returns the size of the published state and channels that the next catalog lacks.
func (d *Draft) freedBytes(replacing []string) (bytes int64) {
	for _, old := range d.Base.Ordered {
		next := d.Relations[old.Name]
		isGone := next == nil || slices.Contains(replacing, old.Name)
		if isGone || !slices.Equal(next.Maps(), old.Maps()) {
			bytes += d.db.StateBytes(old)
		}
		if isGone || !slices.Contains(next.Channels(), old.ID) {
			bytes += d.db.LogBytes(old)
		}
	}
	return bytes
}

// isExcused reports whether a full folder takes a rebuild whatever its size. State that gains a TTL is larger at first,
// and shrinks as it expires. An ERASE and an upgrade cannot be done without.
func (d *Draft) isExcused(b *build, r, previous *catalog.Relation) bool {
	if d.Dry || previous == nil || previous.Query == nil {
		return false
	}
	isSame := r.Statement.SQL == previous.Statement.SQL || r.Query.SamePlan(previous.Query)
	gainsTTL := isSame && !previous.Expires() && (r.Query.TTL > 0 || r.Expires())
	return gainsTTL || b.keepsAll() || d.Unattended || d.erasure.rebuilding
}

// excuse leaves what is built until done is called out of the draft's size.
func (d *Draft) excuse() (done func()) {
	before := d.builtBytes()
	d.excusing = true
	return func() {
		d.excusing = false
		d.excused += max(d.builtBytes()-before, 0)
	}
}
