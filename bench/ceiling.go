package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"sync"
)

// A batch is the bodies that share one fsync.
type batch struct {
	done chan struct{}
	err  error // set before done closes
}

// A journal is an http.Handler that appends bodies to a file with group commit.
type journal struct {
	file *os.File
	wake chan *batch

	mu   sync.Mutex
	open *batch // the batch that new writes join, or nil
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (j *journal) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(body)
	body.Reset()
	_, err := body.ReadFrom(r.Body)
	if err == nil {
		err = j.append(body.Bytes())
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// append returns once an fsync that began after the write has finished.
func (j *journal) append(body []byte) error {
	if _, err := j.file.Write(body); err != nil {
		return err
	}
	j.mu.Lock()
	if j.open == nil {
		j.open = &batch{done: make(chan struct{})}
		j.wake <- j.open
	}
	b := j.open
	j.mu.Unlock()
	<-b.done
	return b.err
}

func (j *journal) commit() {
	for b := range j.wake {
		j.mu.Lock()
		j.open = nil
		j.mu.Unlock()
		b.err = j.file.Sync()
		close(b.done)
	}
}

// ceiling measures the fastest durable net/http service on this machine: one that only appends
// each body to a file, syncs it and replies. Every post has the same body, of so many events.
func (b *bench) ceiling(events int) (repetition, error) {
	bodies, err := b.bodies(workloads[0], events)
	if err != nil {
		return repetition{}, err
	}
	body := bytes.Clone(bodies[0])
	b.received = nil // the server runs in this process, where a large heap would spare it collections
	runtime.GC()
	file, err := os.CreateTemp(b.scratch, "ceiling-")
	if err != nil {
		return repetition{}, err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil { // so that its space is freed when it is closed
		return repetition{}, err
	}
	j := &journal{file: file, wake: make(chan *batch, 1)}
	go j.commit()
	defer close(j.wake)
	server := httptest.NewServer(j)
	defer server.Close()
	run, err := repeat(server.Listener.Addr().String(), func(p *poster, _ int) error {
		_, err := p.post("/", body)
		return err
	})
	if stored, seekErr := file.Seek(0, io.SeekEnd); err == nil && stored != int64(run.posts*len(body)) {
		err = errors.Join(seekErr, fmt.Errorf("acknowledged %d bytes but stored %d", run.posts*len(body), stored))
	}
	return run, err
}
