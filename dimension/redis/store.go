package redis

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/redis/go-redis/v9"

	"github.com/joinery/joinery/dimension"
)

const (
	// keyFormat changes with the layout of keys or blobs, so that releases do not read each other's.
	keyFormat = "joinery:dimension:2"
	// hashRounds makes it slow to guess a password from a key's name.
	hashRounds     = 20_000
	maxAccountKeys = 64
	// maxBlobBytes bounds what a damaged blob can make a reader allocate.
	maxBlobBytes = 256 << 20
	// copyTTL is how long a copy outlives the last server that uses it.
	copyTTL = 24 * time.Hour
	// stagedTTL is how long blobs wait for the pointer, and retiredTTL how long readers have to finish old ones.
	stagedTTL  = 10 * time.Minute
	retiredTTL = time.Minute
)

var (
	errNoCopy      = errors.New("it holds no complete copy")
	errOtherSchema = errors.New("its copy has other columns")
)

// store is the keys of one table. They share a hash tag, so that a script can use them in a Cluster.
type store struct {
	client redis.UniversalClient
	tag    func() (string, error)
}

// tagFor returns a function that names a table in Redis by a hash of so many bytes. The name cannot be made without
// the password of the table's source. The function is slow the first time for each account.
func (c *Cache) tagFor(id dimension.Identity, size int) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		key, err := c.accountKey(id)
		hash := hmac.New(sha256.New, key)
		hash.Write([]byte(id.Definition))
		return hex.EncodeToString(hash.Sum(nil)[:size]), err
	})
}

func (c *Cache) accountKey(id dimension.Identity) (key []byte, err error) {
	salt, secret := sha256.Sum256([]byte(id.Account)), sha256.Sum256([]byte(id.Secret))
	account := [2][sha256.Size]byte{salt, secret}
	c.hashing.Lock()
	defer c.hashing.Unlock()
	if known := c.accountKeys[account]; known != nil {
		return known, nil
	}
	if c.accountKeys == nil || len(c.accountKeys) == maxAccountKeys {
		c.accountKeys = map[[2][sha256.Size]byte][]byte{}
	}
	c.accountKeys[account], err = pbkdf2.Key(sha256.New, string(secret[:]), salt[:], hashRounds, sha256.Size)
	return c.accountKeys[account], err
}

func (s *store) key(suffix string) string {
	tag, _ := s.tag() // an error has already failed poll, which every use of Redis starts with
	return keyFormat + ":{" + tag + "}:" + suffix
}

// blobID is the start of the SHA-256 of a blob before compression, in hex: both its name and its checksum.
type blobID string

func idOf(plain []byte) blobID {
	sum := sha256.Sum256(plain)
	return blobID(hex.EncodeToString(sum[:16]))
}

// fetch returns a blob's checked content. It deletes a damaged one, so that the next upload replaces it.
func (s *store) fetch(ctx context.Context, id blobID) ([]byte, error) {
	packed, err := s.client.Get(ctx, s.key(string(id))).Bytes()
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
	return nil, errors.Join(errNoCopy, s.client.Del(ctx, s.key(string(id))).Err())
}

// chunks returns the blobs that a manifest lists.
func (s *store) chunks(ctx context.Context, manifest blobID) (ids []blobID, err error) {
	list, err := s.fetch(ctx, manifest)
	for id := range strings.FieldsSeq(string(list)) {
		ids = append(ids, blobID(id))
	}
	return ids, err
}

// expire sets the time that blobs have left, and returns errNoCopy if one is missing.
func (s *store) expire(ctx context.Context, ids []blobID, ttl time.Duration) error {
	pipeline := s.client.Pipeline()
	found := make([]*redis.BoolCmd, len(ids))
	for i, id := range ids {
		found[i] = pipeline.PExpire(ctx, s.key(string(id)), ttl)
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return err
	}
	if slices.ContainsFunc(found, func(reply *redis.BoolCmd) bool { return !reply.Val() }) {
		return errNoCopy
	}
	return nil
}

// renew keeps a copy for another copyTTL.
func (s *store) renew(ctx context.Context, p *pointer) error {
	chunks, err := s.chunks(ctx, p.Base.Manifest)
	if err == nil {
		err = s.expire(ctx, append(chunks, p.blobs()...), copyTTL)
	}
	if err != nil {
		return s.dropIfBroken(ctx, p, err)
	}
	return s.client.PExpire(ctx, s.key(pointerKey), copyTTL).Err()
}
