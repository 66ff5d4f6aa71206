package main

import (
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// An eventSet is the input of every query. It is kept in files, from which both engines get it.
type eventSet struct {
	count   int
	step    time.Duration
	dir     string // also the server's --files
	readers int
	bodies  []extent
	closing []byte
	crc     uint32
}

// An extent is the place of one post's events.
type extent struct {
	file         string
	offset, size int64
}

// newEventSet deals the bodies out by turns to a file for each of Flink's readers, so that all move through event time
// together. The closing event is in none, since the end of the input closes Flink's windows.
func newEventSet(dir string, count int, step time.Duration, readers int) (*eventSet, error) {
	site := newAuctionSite(step)
	set := &eventSet{count: count, step: step, dir: dir, readers: readers, closing: site.closingEvent(count)}
	if err := os.Mkdir(filepath.Join(dir, "events"), 0o755); err != nil {
		return nil, err
	}
	files, sizes := make([]*os.File, readers), make([]int64, readers)
	for reader := range files {
		file, err := os.Create(filepath.Join(dir, "events", "part-"+strconv.Itoa(reader)))
		if err != nil {
			return nil, err
		}
		defer file.Close()
		files[reader] = file
	}
	for body := range site.bodies(count) {
		reader := len(set.bodies) % readers
		if _, err := files[reader].Write(body); err != nil {
			return nil, err
		}
		set.bodies = append(set.bodies, extent{files[reader].Name(), sizes[reader], int64(len(body))})
		sizes[reader] += int64(len(body))
		set.crc = crc32.Update(set.crc, crc32.IEEETable, body)
	}
	err := errors.Join(set.write("side_input.csv", string(sideInput())), set.write("events.sql", nexmarkSQL("events")))
	for _, file := range files {
		err = errors.Join(err, file.Sync())
	}
	return set, err
}

func (e *eventSet) write(name, content string) error {
	return os.WriteFile(filepath.Join(e.dir, name), []byte(content), 0o644)
}

// fingerprint changes with anything that Flink's answer to q depends on.
func (e *eventSet) fingerprint(q query) uint32 {
	return crc32.Update(e.crc, crc32.IEEETable, append(sideInput(), nexmarkSQL("events")+q.sql...))
}

// post has the system send the events straight from their file.
func (x extent) post(p *poster) error {
	file, err := os.Open(x.file)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(x.offset, io.SeekStart); err != nil {
		return err
	}
	if _, err := p.Write(p.headOf(eventsPath, int(x.size))); err != nil {
		return err
	}
	if _, err := io.CopyN(p.Conn, file, x.size); err != nil {
		return err
	}
	_, err = p.readReply()
	return err
}
