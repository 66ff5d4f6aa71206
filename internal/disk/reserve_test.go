package disk_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/internal/disk"
	"github.com/joinery/joinery/internal/disk/disktest"
)

const reserveSize = 4 << 20

// fullDisk returns a disk that has been filled, and a reserve on it that is in use.
func fullDisk(ctx context.Context, t *testing.T) (*disktest.Disk, *disk.Reserve) {
	files := disktest.New(vfs.NewMem(), "/", 64<<20)
	reserve, err := disk.OpenReserve(files, "/reserve", slog.New(slog.DiscardHandler))
	if err := errors.Join(err, reserve.Resize(reserveSize)); err != nil {
		t.Fatal(err)
	}
	reserve.Start(ctx)
	files.Fill(false)
	return files, reserve
}

func write(files vfs.FS, path string, content []byte) error {
	return disk.WriteSynced(files, path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

func TestAWriteLargerThanTheReserveWaitsForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files, reserve := fullDisk(t.Context(), t)
		content, done := bytes.Repeat([]byte("0123456"), reserveSize/6), make(chan error, 1)
		go func() { done <- write(reserve.FS(), "/large", content) }()
		synctest.Wait()
		if len(done) > 0 || !reserve.RanOut() {
			t.Fatal("the write has not waited")
		}
		if err := write(disk.Freeing(reserve.FS()), "/floors", content[:1000]); err != nil {
			t.Fatalf("the last pieces were not kept for trimming: %v", err)
		}
		files.Clear()
		if err := <-done; err != nil {
			t.Fatal(err)
		}
		if got, err := disk.ReadFile(files, "/large"); err != nil || !bytes.Equal(got, content) {
			t.Fatalf("the file has other bytes than were written (%v)", err)
		}
		if err := reserve.Resize(reserveSize); err != nil || reserve.RanOut() || reserve.Bytes() != reserveSize {
			t.Fatalf("the reserve has %d bytes again (%v)", reserve.Bytes(), err)
		}
	})
}

func TestAWaitingWriteEndsWithTheEngineAndLeavesRoomToStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		files, reserve := fullDisk(ctx, t)
		done := make(chan error)
		go func() { done <- write(reserve.FS(), "/large", make([]byte, 2*reserveSize)) }()
		synctest.Wait()
		stop()
		if err := <-done; !disk.IsFull(err) {
			t.Fatalf("the write gave %v", err)
		}
		files.Fill(false)
		next, err := disk.OpenReserve(files, "/reserve", slog.New(slog.DiscardHandler))
		if err := errors.Join(err, write(next.FS(), "/manifest", make([]byte, 100<<10))); err != nil {
			t.Fatal(err)
		}
	})
}

func TestScratchFilesAndCompactionsLeaveTheReserveAlone(t *testing.T) {
	for _, category := range []vfs.DiskWriteCategory{disk.Scratch, "pebble-compaction"} {
		_, reserve := fullDisk(t.Context(), t)
		if _, err := reserve.FS().Create("/file", category); !disk.IsFull(err) || reserve.Bytes() != reserveSize {
			t.Errorf("%s gave %v, and left %d bytes", category, err, reserve.Bytes())
		}
	}
}

func TestPebblesManifestMayTakeTheLastOfTheReserve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, reserve := fullDisk(t.Context(), t)
		go func() { _ = write(reserve.FS(), "/large", make([]byte, 2*reserveSize)) }()
		synctest.Wait()
		done := make(chan error, 1)
		go func() {
			file, err := reserve.FS().Create("/MANIFEST", "pebble-manifest")
			if err == nil {
				_, err = file.Write(make([]byte, 1000))
			}
			done <- err
		}()
		synctest.Wait()
		if len(done) == 0 {
			t.Fatal("it waits for room")
		}
		if err := <-done; err != nil {
			t.Fatal(err)
		}
	})
}
