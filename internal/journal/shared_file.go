package journal

import (
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// sharedFiles holds the segments that cursors have open, so that any number of them take one descriptor for each.
// A segment that is rewritten is a new one, whose cursors get the new file.
type sharedFiles struct {
	mu   sync.Mutex
	open map[*segment]*sharedFile
}

type sharedFile struct {
	vfs.File
	cursors int
}

// openShared opens a segment for a cursor. The caller holds the index's lock.
func (j *Journal) openShared(s *segment) (vfs.File, error) {
	files := &j.files
	files.mu.Lock()
	defer files.mu.Unlock()
	if files.open[s] == nil {
		file, err := j.fs.Open(j.path(s, segmentSuffix))
		if err != nil {
			return nil, err
		}
		if files.open == nil {
			files.open = map[*segment]*sharedFile{}
		}
		files.open[s] = &sharedFile{File: file}
	}
	files.open[s].cursors++
	return files.open[s].File, nil
}

func (j *Journal) closeShared(s *segment) {
	files := &j.files
	files.mu.Lock()
	shared := files.open[s]
	shared.cursors--
	last := shared.cursors == 0
	if last {
		delete(files.open, s)
	}
	files.mu.Unlock()
	if last {
		closeRead(shared.File)
	}
}
