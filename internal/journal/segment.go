package journal

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sort"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/internal/disk"
)

// Extent sums up a channel's records in one segment.
type Extent struct {
	FirstSeq, LastSeq uint64
	Oldest, Newest    int64 // the range of their times
	Bytes             int64
}

// A segment is one file of whole commits. The exported fields are its index, which is kept
// beside it once it is full and rebuilt if that is lost.
type segment struct {
	first    uint64 // names the file; no transaction in it is lower
	Size     int64
	Channels map[uint64]*Extent
	Marks    []mark
}

// A mark says that the records before Offset have no transaction above Seq.
type mark struct {
	Seq    uint64
	Offset int64
}

const (
	markSpacing   = 256 << 10
	segmentSuffix = ".log"
	indexSuffix   = ".idx"
)

func newSegment(first uint64) *segment { return &segment{first: first, Channels: map[uint64]*Extent{}} }

// note adds the next record of the file to the index.
func (s *segment) note(r Record, size int64) {
	if len(s.Marks) == 0 || s.Size-s.Marks[len(s.Marks)-1].Offset >= markSpacing {
		s.Marks = append(s.Marks, mark{r.Seq, s.Size})
	}
	extent := s.Channels[r.Channel]
	if extent == nil {
		extent = &Extent{FirstSeq: r.Seq, Oldest: r.Time, Newest: r.Time}
		s.Channels[r.Channel] = extent
	}
	extent.LastSeq, extent.Bytes = r.Seq, extent.Bytes+size
	extent.Oldest, extent.Newest = min(extent.Oldest, r.Time), max(extent.Newest, r.Time)
	s.Size += size
}

// offsetAfter returns an offset that no record with a transaction above seq comes before.
func (s *segment) offsetAfter(seq uint64) int64 {
	if i := sort.Search(len(s.Marks), func(i int) bool { return s.Marks[i].Seq > seq }); i > 0 {
		return s.Marks[i-1].Offset
	}
	return 0
}

func (j *Journal) path(s *segment, suffix string) string {
	return j.fs.PathJoin(j.dir, fmt.Sprintf("%020d%s", s.first, suffix))
}

func (j *Journal) saveIndex(s *segment) error {
	return disk.Replace(j.fs, j.path(s, indexSuffix), func(w io.Writer) error { return json.NewEncoder(w).Encode(s) })
}

// A scanner reads the records of one file through a window.
type scanner struct {
	file   vfs.File
	first  uint64 // of the segment
	offset int64  // of the next record
	window []byte
	start  int64 // of the window in the file
}

const readAhead = 32 << 10

// peek returns size bytes at the given offset, reading ahead no further than limit.
func (s *scanner) peek(offset int64, size int, limit int64) ([]byte, error) {
	if offset+int64(size) > limit {
		return nil, io.ErrUnexpectedEOF
	}
	if offset < s.start || offset+int64(size) > s.start+int64(len(s.window)) {
		want := int(min(int64(max(size+headerSize, readAhead)), limit-offset))
		if cap(s.window) < want {
			s.window = make([]byte, want+want/4)
		}
		n, err := s.file.ReadAt(s.window[:want], offset)
		s.window, s.start = s.window[:n], offset
		if n < want {
			return nil, err
		}
	}
	return s.window[offset-s.start:][:size], nil
}

// head returns the next record without its payload, and its whole size.
func (s *scanner) head(limit int64) (Record, int64, error) {
	h, err := s.peek(s.offset, headerSize, limit)
	if err != nil {
		return Record{}, 0, err
	}
	if !header(h).valid() {
		return Record{}, 0, errDamaged
	}
	return header(h).record(s.first), int64(headerSize + header(h).length()), nil
}

// whole returns the next record's bytes, header included, once they are verified.
func (s *scanner) whole(size, limit int64) ([]byte, error) {
	b, err := s.peek(s.offset, int(size), limit)
	if err == nil && !header(b).covers(b[headerSize:]) {
		err = errDamaged
	}
	return b, err
}

// each visits every record up to limit with its verified bytes. On an error, offset is that of the bad record.
func (s *scanner) each(limit int64, visit func(Record, []byte) error) error {
	for s.offset < limit {
		r, size, err := s.head(limit)
		if err != nil {
			return err
		}
		raw, err := s.whole(size, limit)
		if err != nil {
			return err
		}
		r.Payload = raw[headerSize:]
		if err := visit(r, raw); err != nil {
			return err
		}
		s.offset += size
	}
	return nil
}

func (j *Journal) damage(s *segment, offset int64, err error) error {
	return fmt.Errorf("%s is damaged at byte %d (%w); restore the data folder from a backup", j.path(s, segmentSuffix), offset, err)
}

// scan visits the records of a segment from an offset up to limit.
func (j *Journal) scan(s *segment, from, limit int64, visit func(Record, []byte) error) error {
	file, err := j.fs.Open(j.path(s, segmentSuffix))
	if err != nil {
		return err
	}
	defer closeRead(file)
	in, visitErr := scanner{file: file, first: s.first, offset: from}, error(nil)
	err = in.each(limit, func(r Record, raw []byte) error {
		visitErr = visit(r, raw)
		return visitErr
	})
	if err != nil && visitErr == nil {
		return j.damage(s, in.offset, err)
	}
	return err
}

// closeRead closes a file that was only read, where an error can lose nothing.
func closeRead(file vfs.File) { _ = file.Close() }

// Record is one channel's data in one transaction, or a part of it.
type Record struct {
	Seq     uint64
	Channel uint64
	// Time is in microseconds since the epoch.
	Time int64
	// More says that the channel has another record in this transaction.
	More bool
	// Commit says that a commit ends with this record.
	Commit  bool
	Payload []byte
}

// A record's header, little-endian:
//
//	0  CRC-32C of the rest of the header
//	4  CRC-32C of the payload
//	8  payload length
//	12 flags in the low byte; above it, how far Seq was ahead of the last sync
//	16 Seq, 24 Time, 32 Channel
const (
	headerSize = 40
	flagMore   = 1
	flagCommit = 2
	// flagRelative marks a record that was written before its Seq was known, so that counts from the segment's first.
	flagRelative = 4
	maxLead      = 1<<24 - 1
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	le         = binary.LittleEndian
	errDamaged = errors.New("a record fails its checksum")
)

type header []byte

func appendRecord(dst []byte, r Record, synced uint64) []byte {
	at := len(dst)
	dst = append(dst, make([]byte, headerSize)...)
	h := header(dst[at:])
	le.PutUint32(h[4:], crc32.Checksum(r.Payload, castagnoli))
	le.PutUint32(h[8:], uint32(len(r.Payload)))
	le.PutUint64(h[24:], uint64(r.Time))
	le.PutUint64(h[32:], r.Channel)
	if r.More {
		h[12] = flagMore
	}
	h.setSeq(r.Seq, min(r.Seq-synced, maxLead), 0)
	return append(dst, r.Payload...)
}

func (h header) setSeq(seq, lead uint64, flags byte) {
	le.PutUint32(h[12:], uint32(lead)<<8|uint32(h[12]))
	le.PutUint64(h[16:], seq)
	h.setFlags(flags)
}

func (h header) setFlags(flags byte) {
	h[12] |= flags
	le.PutUint32(h, crc32.Checksum(h[4:headerSize], castagnoli))
}

func (h header) valid() bool { return le.Uint32(h) == crc32.Checksum(h[4:headerSize], castagnoli) }
func (h header) length() int { return int(le.Uint32(h[8:])) }

func (h header) covers(payload []byte) bool {
	return le.Uint32(h[4:]) == crc32.Checksum(payload, castagnoli)
}

// synced returns a transaction that was already on disk when the record was written.
func (h header) synced() uint64 {
	if lead := uint64(le.Uint32(h[12:]) >> 8); lead < maxLead {
		return le.Uint64(h[16:]) - lead
	}
	return 0
}

// record reads a header in the segment that starts with transaction first.
func (h header) record(first uint64) Record {
	if h[12]&flagRelative == 0 {
		first = 0
	}
	return Record{
		Seq: first + le.Uint64(h[16:]), Time: int64(le.Uint64(h[24:])), Channel: le.Uint64(h[32:]),
		More: h[12]&flagMore != 0, Commit: h[12]&flagCommit != 0,
	}
}
