package journal

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/internal/disk"
)

func TestLingeringCommitsShareASync(t *testing.T) {
	for name, end := range map[string]func(*Journal){
		"time passes":         func(*Journal) { time.Sleep(lingerTime) },
		"another cannot wait": func(j *Journal) { j.Commit(3) },
		"enough is waiting": func(j *Journal) {
			j.Append(Record{Seq: 3, Channel: 1, Payload: make([]byte, lingerBytes)})
			j.CommitLingering(3)
		},
		"the log closes": nil,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				j, err := Open(vfs.NewMem(), "log", DefaultSegmentSize, quiet, disk.NewLatch(quiet, nil))
				must(t, err)
				for seq := uint64(1); seq <= 2; seq++ {
					j.CommitLingering(seq)
					synctest.Wait()
					if j.Synced() != 0 {
						t.Errorf("commit %d did not linger", seq)
					}
				}
				if end == nil {
					must(t, j.Close())
				} else {
					defer func() { must(t, j.Close()) }()
					end(j)
				}
				synctest.Wait()
				if j.Synced() < 2 || j.Syncs() != 1 {
					t.Errorf("%d syncs reached transaction %d", j.Syncs(), j.Synced())
				}
			})
		})
	}
}
