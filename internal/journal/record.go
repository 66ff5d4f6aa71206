package journal

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
)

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
	maxLead    = 1<<24 - 1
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
	le.PutUint32(h[12:], uint32(min(r.Seq-synced, maxLead))<<8)
	le.PutUint64(h[16:], r.Seq)
	le.PutUint64(h[24:], uint64(r.Time))
	le.PutUint64(h[32:], r.Channel)
	flags := byte(0)
	if r.More {
		flags = flagMore
	}
	h.setFlags(flags)
	return append(dst, r.Payload...)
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

func (h header) record() Record {
	return Record{
		Seq: le.Uint64(h[16:]), Time: int64(le.Uint64(h[24:])), Channel: le.Uint64(h[32:]),
		More: h[12]&flagMore != 0, Commit: h[12]&flagCommit != 0,
	}
}
