package redis

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/redis/go-redis/v9"

	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/row"
)

const (
	// keyFormat changes with the layout of keys or blobs, so that releases do not read each other's.
	keyFormat = "joinery:dimension:1"
	// hashRounds makes it slow to guess a password from a key's name.
	hashRounds     = 20_000
	maxAccountKeys = 64
	// maxBlobBytes bounds what a damaged blob can make a reader allocate.
	maxBlobBytes = 256 << 20
	batchRows    = 1024
)

var (
	errNoCopy      = errors.New("it holds no complete copy")
	errDamaged     = errors.New("its copy fails a checksum")
	errOtherSchema = errors.New("its copy has other columns")
)

// store is the keys of one table.
type store struct {
	client redis.UniversalClient
	prefix func() (string, error)
}

func newStore(client redis.UniversalClient, id dimension.Identity) *store {
	return &store{client: client, prefix: sync.OnceValues(func() (string, error) {
		key, err := accountKey(id)
		hash := hmac.New(sha256.New, key)
		hash.Write([]byte(id.Definition))
		return fmt.Sprintf("%s:%x:", keyFormat, hash.Sum(nil)[:16]), err
	})}
}

// accountKeys spares the many tables of one account the slow hash.
var accountKeys struct {
	sync.Mutex
	known map[[2][sha256.Size]byte][]byte
}

func accountKey(id dimension.Identity) (key []byte, err error) {
	salt, secret := sha256.Sum256([]byte(id.Account)), sha256.Sum256([]byte(id.Secret))
	account := [2][sha256.Size]byte{salt, secret}
	accountKeys.Lock()
	defer accountKeys.Unlock()
	if key = accountKeys.known[account]; key != nil {
		return key, nil
	}
	if accountKeys.known == nil || len(accountKeys.known) == maxAccountKeys {
		accountKeys.known = map[[2][sha256.Size]byte][]byte{}
	}
	key, err = pbkdf2.Key(sha256.New, string(secret[:]), salt[:], hashRounds, sha256.Size)
	accountKeys.known[account] = key
	return key, err
}

func (s *store) key(suffix string) string {
	prefix, _ := s.prefix() // an error has already failed current or touch, which every use of Redis starts with
	return prefix + suffix
}

func (s *store) pointerKey() string { return s.key("current") }

func (s *store) blobKey(id blobID) string { return s.key(hex.EncodeToString(id[:])) }

// pointer names a copy. The zero pointer means that there is none.
type pointer struct {
	asOf     time.Time
	manifest blobID
}

// String puts the time first and at a fixed width, so that pointers order as text.
func (p pointer) String() string { return fmt.Sprintf("%020d %x", p.asOf.UnixNano(), p.manifest) }

func parsePointer(text string) pointer {
	var nanos int64
	var id []byte
	if _, err := fmt.Sscanf(text, "%d %x", &nanos, &id); err != nil || len(id) != len(blobID{}) {
		return pointer{}
	}
	return pointer{time.Unix(0, nanos), blobID(id)}
}

func (s *store) current(ctx context.Context) (pointer, error) {
	if _, err := s.prefix(); err != nil {
		return pointer{}, err
	}
	text, err := s.client.Get(ctx, s.pointerKey()).Result()
	if errors.Is(err, redis.Nil) {
		err = nil
	}
	return parsePointer(text), err
}

// fetch returns a blob's checked content. It deletes a damaged one, so that the next upkeep replaces it.
func (s *store) fetch(ctx context.Context, id blobID) ([]byte, error) {
	packed, err := s.client.Get(ctx, s.blobKey(id)).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, errNoCopy
	} else if err != nil {
		return nil, err
	}
	if size, err := s2.DecodedLen(packed); err == nil && size <= maxBlobBytes {
		if plain, err := s2.Decode(nil, packed); err == nil && idOf(plain) == id {
			return plain, nil
		}
	}
	return nil, errors.Join(errDamaged, s.client.Del(ctx, s.blobKey(id)).Err())
}

// listed returns the blobs that a pointer's manifest lists: the schema, then the chunks.
func (s *store) listed(ctx context.Context, p pointer) ([]blobID, error) {
	if p.asOf.IsZero() {
		return nil, errNoCopy
	}
	manifest, err := s.fetch(ctx, p.manifest)
	if err != nil {
		return nil, err
	}
	if len(manifest) == 0 || len(manifest)%len(blobID{}) != 0 {
		return nil, errDamaged
	}
	var ids []blobID
	for id := range slices.Chunk(manifest, len(blobID{})) {
		ids = append(ids, blobID(id))
	}
	return ids, nil
}

// heldCopy is the copy that Redis holds, short of its rows.
type heldCopy struct {
	asOf   time.Time
	schema row.Schema
	chunks []blobID
}

func (s *store) open(ctx context.Context) (*heldCopy, error) {
	current, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	ids, err := s.listed(ctx, current)
	if err != nil {
		return nil, err
	}
	schema, err := s.fetch(ctx, ids[0])
	if err != nil {
		return nil, err
	}
	held := &heldCopy{asOf: current.asOf, chunks: ids[1:]}
	return held, json.Unmarshal(schema, &held.schema)
}

func (s *store) read(ctx context.Context, held *heldCopy, schema *row.Schema, emit func(*row.Batch) error) error {
	same := func(a, b row.Column) bool {
		return a.Name == b.Name && a.Type.Equal(b.Type) && a.Type.NotNull == b.Type.NotNull
	}
	if !slices.EqualFunc(held.schema.Columns, schema.Columns, same) || !slices.Equal(held.schema.Key, schema.Key) {
		return errOtherSchema
	}
	var batch row.Batch
	for _, id := range held.chunks {
		chunk, err := s.fetch(ctx, id)
		for err == nil && len(chunk) > 0 {
			batch.Reset(len(schema.Columns))
			if chunk, err = decodeRows(&batch, chunk); err == nil {
				err = emit(&batch)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// decodeRows fills a batch from the start of a chunk, and returns the rest.
func decodeRows(batch *row.Batch, chunk []byte) (rest []byte, err error) {
	// A checksum shows that a blob is as it was written, not that Joinery wrote it.
	defer func() {
		if recover() != nil {
			err = errDamaged
		}
	}()
	for len(chunk) > 0 && batch.Len() < batchRows {
		length, size := binary.Uvarint(chunk)
		if size <= 0 || length > uint64(len(chunk)-size) {
			return nil, errDamaged
		}
		end := size + int(length)
		row.DecodeRow(batch.Add(1), chunk[size:end:end])
		chunk = chunk[end:]
	}
	return chunk, nil
}
