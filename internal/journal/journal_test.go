package journal

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/internal/disk"
)

var quiet = slog.New(slog.DiscardHandler)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openAt(dir string, segmentSize int64) (*Journal, error) {
	return Open(vfs.Default, dir, segmentSize, quiet, disk.NewLatch(quiet, nil))
}

// written returns a folder with transactions 1 to count, each with two records on channel 1 and one on channel 2.
func written(t testing.TB, count uint64, segmentSize int64) string {
	dir := t.TempDir()
	j, err := openAt(dir, segmentSize)
	must(t, err)
	for seq := uint64(1); seq <= count; seq++ {
		j.Append(Record{Seq: seq, Channel: 1, More: true, Payload: fmt.Append(nil, seq, "a")})
		j.Append(Record{Seq: seq, Channel: 1, Payload: fmt.Append(nil, seq, "b")})
		j.Append(Record{Seq: seq, Channel: 2, Payload: []byte("other")})
		j.Commit(seq)
		j.Await(seq)
	}
	must(t, j.Close())
	return dir
}

func readAll(j *Journal, channel, after uint64) (payloads []string, err error) {
	cursor := j.Read(channel, after)
	defer cursor.Close()
	for {
		r, ok, err := cursor.Next()
		if !ok {
			return payloads, err
		}
		payloads = append(payloads, string(r.Payload))
	}
}

func wantPayloads(from, through uint64) (payloads []string) {
	for seq := from; seq <= through; seq++ {
		payloads = append(payloads, fmt.Sprint(seq, "a"), fmt.Sprint(seq, "b"))
	}
	return payloads
}

func segments(dir string) []string {
	paths, _ := filepath.Glob(filepath.Join(dir, "*"+segmentSuffix))
	return paths
}

func TestALogCutAnywhereKeepsItsWholeCommits(t *testing.T) {
	path := segments(written(t, 3, DefaultSegmentSize))[0]
	whole, err := os.ReadFile(path)
	must(t, err)
	for size := 0; size <= len(whole); size += 3 {
		must(t, os.WriteFile(path, whole[:size], 0o600))
		j, err := openAt(filepath.Dir(path), DefaultSegmentSize)
		must(t, err)
		commits := uint64(size / (len(whole) / 3))
		if got, err := readAll(j, 1, 0); err != nil || j.Synced() != commits || !slices.Equal(got, wantPayloads(1, commits)) {
			t.Fatalf("cut at %d: read %v through %d (%v), want %d commits", size, got, j.Synced(), err, commits)
		}
		must(t, j.Close())
	}
}

func TestDamageBeforeTheTailStopsTheStartAndNamesTheFile(t *testing.T) {
	for _, segmentSize := range []int64{300, DefaultSegmentSize} {
		for _, offset := range []int{9, headerSize} {
			dir := written(t, 6, segmentSize)
			path := segments(dir)[0]
			content, err := os.ReadFile(path)
			must(t, err)
			content[offset] ^= 0x40
			must(t, os.WriteFile(path, content, 0o600))
			if _, err := openAt(dir, segmentSize); err == nil || !strings.Contains(err.Error(), path) {
				t.Fatalf("got %v, want an error that names %s", err, path)
			}
		}
	}
}

func TestTrimmingOneChannelKeepsTheOthersAndLeavesNoSilentGap(t *testing.T) {
	dir := written(t, 10, 200)
	j, err := openAt(dir, 200)
	must(t, err)
	before := j.Bytes()
	must(t, j.Trim(Policy{
		Needed: func(channel uint64, e Extent) bool { return channel == 2 || e.LastSeq > 6 },
		Exists: func(uint64) bool { return true },
	}))
	must(t, j.Close())
	j, err = openAt(dir, 200)
	must(t, err)
	defer func() { must(t, j.Close()) }()
	if _, err := readAll(j, 1, 5); !errors.Is(err, ErrTrimmed) || j.Bytes() >= before {
		t.Fatalf("reading across the gap gave %v; the log went from %d to %d bytes", err, before, j.Bytes())
	}
	if got, err := readAll(j, 1, 6); err != nil || !slices.Equal(got, wantPayloads(7, 10)) {
		t.Fatalf("read %v (%v) after the gap", got, err)
	}
	if got, err := readAll(j, 2, 0); err != nil || len(got) != 10 {
		t.Fatalf("read %v (%v) from the channel that was kept", got, err)
	}
}

func FuzzOpen(f *testing.F) {
	whole, err := os.ReadFile(segments(written(f, 2, DefaultSegmentSize))[0])
	must(f, err)
	f.Add(whole)
	f.Fuzz(func(t *testing.T, content []byte) {
		files := vfs.NewMem()
		file, err := files.Create("/1"+segmentSuffix, vfs.WriteCategoryUnspecified)
		must(t, err)
		_, err = file.Write(slices.Clone(content))
		must(t, errors.Join(err, file.Close(), files.Rename("/1"+segmentSuffix, fmt.Sprintf("/%020d%s", 1, segmentSuffix))))
		j, err := Open(files, "/", DefaultSegmentSize, quiet, disk.NewLatch(quiet, nil))
		if err != nil {
			return
		}
		if _, err := readAll(j, 1, 0); err != nil {
			t.Errorf("a log that opened cannot be read: %v", err)
		}
		must(t, j.Close())
	})
}
