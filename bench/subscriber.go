package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
)

// A subscriber stores the stream as it arrives, and leaves checking it until the clock has stopped.
type subscriber struct {
	stream   io.ReadCloser
	received []byte
	arrivals []arrival
	reached  atomic.Uint64 // the last transaction received whole
	ended    chan error
}

type arrival struct {
	seq uint64
	at  time.Time
}

func subscribe(s *server, query string, buffer []byte) (*subscriber, error) {
	response, err := http.Get("http://" + s.address + "/v1/views/result/changes" + query) //nolint:bodyclose // wait closes it
	if err != nil {
		return nil, err
	}
	sub := &subscriber{stream: response.Body, received: buffer[:0], ended: make(chan error, 1)}
	go func() { sub.ended <- sub.drain() }()
	return sub, nil
}

const readSize = 1 << 20

func (s *subscriber) drain() error {
	for {
		s.received = slices.Grow(s.received, 32<<10)
		start := len(s.received)
		n, err := s.stream.Read(s.received[start:min(start+readSize, cap(s.received))])
		s.received = s.received[:start+n]
		if err != nil {
			return err
		}
		if seq := lastComplete(s.received, start); seq > s.reached.Load() {
			s.arrivals = append(s.arrivals, arrival{seq, time.Now()})
			s.reached.Store(seq)
		}
	}
}

// lastComplete returns the transaction of the last message that ends after offset from, if that has an id.
func lastComplete(stream []byte, from int) uint64 {
	from = max(from-1, 0)
	end := lastIndex(stream[from:], "\n\n")
	if end < 0 {
		return 0
	}
	message := stream[:from+end]
	message = message[lastIndex(message, "\n\n")+1:]
	if !bytes.HasPrefix(bytes.TrimPrefix(message, []byte("\n")), []byte("id:")) {
		return 0
	}
	return seqOf(message)
}

// lastIndex searches forward in windows from the end, since only the forward search is vectorised.
func lastIndex(text []byte, wanted string) int {
	const window = 16 << 10
	for start := len(text); start > 0; {
		end := min(start+len(wanted)-1, len(text))
		start = max(start-window, 0)
		last := -1
		for at := start; ; at = last + 1 {
			i := bytes.Index(text[at:end], []byte(wanted))
			if i < 0 {
				break
			}
			last = at + i
		}
		if last >= 0 {
			return last
		}
	}
	return -1
}

// wait ends the subscription once it has transaction seq, and returns when that arrived.
func (s *subscriber) wait(ctx context.Context, seq uint64) (time.Time, error) {
	for deadline := time.After(time.Minute); s.reached.Load() < seq; {
		select {
		case err := <-s.ended:
			return time.Time{}, errors.Join(errors.New("the stream ended early"), err, s.stream.Close())
		case <-deadline:
			return time.Time{}, errors.Join(fmt.Errorf("the subscriber never got transaction %d", seq), s.stream.Close())
		case <-ctx.Done():
			return time.Time{}, errors.Join(ctx.Err(), s.stream.Close())
		case <-time.After(time.Millisecond):
		}
	}
	err := s.stream.Close()
	<-s.ended
	return s.arrivalOf(seq), err
}

func (s *subscriber) arrivalOf(seq uint64) time.Time {
	i, _ := slices.BinarySearchFunc(s.arrivals, seq, func(a arrival, seq uint64) int { return int(a.seq) - int(seq) })
	return s.arrivals[i].at
}

// fold sums up the rows that the changes leave, with their numbers divided by divisor.
func (s *subscriber) fold(divisor int64) result {
	return s.foldBy(func(columns gjson.Result) uint64 { return hashRow(columns, divisor) })
}

func (s *subscriber) foldBy(hashOf func(columns gjson.Result) uint64) (total result) {
	for line := range bytes.Lines(s.received) {
		data, isData := bytes.CutPrefix(line, []byte("data: "))
		if !isData {
			continue
		}
		gjson.GetBytes(data, "changes").ForEach(func(_, change gjson.Result) bool {
			if hash := hashOf(change.Get("row")); change.Get("op").Str[0] == '+' {
				total.Rows, total.Checksum = total.Rows+1, total.Checksum+hash
			} else {
				total.Rows, total.Checksum = total.Rows-1, total.Checksum-hash
			}
			return true
		})
	}
	return total
}

func hashRow(columns gjson.Result, divisor int64) (h uint64) {
	columns.ForEach(func(_, column gjson.Result) bool {
		v := uint64(column.Int()/divisor + column.Int()%divisor<<40) // a remainder spoils the sum
		switch column.Type {
		case gjson.Null:
			v = ^uint64(0)
		case gjson.String:
			v = uint64(crc32.ChecksumIEEE([]byte(column.Str)))
		default:
		}
		h = mix(h, v)
		return true
	})
	return h
}

func mix(hash, value uint64) uint64 {
	hash = (hash + value) * 0x9E3779B97F4A7C15
	return hash ^ hash>>32
}
