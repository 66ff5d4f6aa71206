package partial

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/joinery/joinery/internal/testservices"
)

const (
	selectUsers = "SELECT id, name, email, age, city FROM users WHERE id "
	userTTL     = 10 * time.Minute
)

type user struct {
	Name  string `json:"name"`
	Email string `json:"email"`
	Age   int    `json:"age"`
	City  string `json:"city"`
}

type order struct {
	OrderID int64 `json:"order_id"`
	UserID  int64 `json:"user_id"`
	Amount  int64 `json:"amount"`
	user
}

// plainHandler enriches each event from Redis, or else from MySQL. Unlike Joinery, it stores no result.
type plainHandler struct {
	db    *sql.DB
	byID  *sql.Stmt
	cache *redis.Client
}

func newPlainHandler(b *testing.B, db *testservices.Database, redisAddress string) *plainHandler {
	db.DB().SetMaxIdleConns(connections)
	byID, err := db.DB().Prepare(selectUsers + "= ?")
	must(b, err)
	h := &plainHandler{db.DB(), byID, redis.NewClient(&redis.Options{Addr: redisAddress})}
	b.Cleanup(func() { _, _ = byID.Close(), h.cache.Close() })
	return h
}

func (h *plainHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for events := json.NewDecoder(r.Body); ; {
		var o order
		err := events.Decode(&o)
		if errors.Is(err, io.EOF) {
			return
		} else if err == nil {
			err = h.enrich(context.WithoutCancel(r.Context()), &o)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
	}
}

func (h *plainHandler) enrich(ctx context.Context, o *order) error {
	cached, err := h.cache.Get(ctx, userKey(o.UserID)).Bytes()
	if err == nil {
		return json.Unmarshal(cached, &o.user)
	} else if !errors.Is(err, redis.Nil) {
		return err
	}
	if err := h.byID.QueryRowContext(ctx, o.UserID).Scan(&o.UserID, &o.Name, &o.Email, &o.Age, &o.City); err != nil {
		return err
	}
	return remember(ctx, h.cache, o)
}

func userKey(id int64) string { return "user:" + strconv.FormatInt(id, 10) }

func remember(ctx context.Context, cache redis.Cmdable, o *order) error {
	encoded, err := json.Marshal(o.user)
	return errors.Join(err, cache.Set(ctx, userKey(o.UserID), encoded, userTTL).Err())
}

// warm leaves Redis as the warm-up posts would, in a fraction of the time.
func (h *plainHandler) warm(ctx context.Context, ids map[int64]bool) error {
	for some := range slices.Chunk(slices.Collect(maps.Keys(ids)), 900) {
		rows, err := h.db.QueryContext(ctx, selectUsers+"IN "+strings.NewReplacer("[", "(", " ", ",", "]", ")").Replace(fmt.Sprint(some)))
		if err != nil {
			return err
		}
		pipeline := h.cache.Pipeline()
		for err == nil && rows.Next() {
			var o order
			err = errors.Join(rows.Scan(&o.UserID, &o.Name, &o.Email, &o.Age, &o.City), remember(ctx, pipeline, &o))
		}
		_, sent := pipeline.Exec(ctx)
		if err := errors.Join(err, rows.Err(), rows.Close(), sent); err != nil {
			return err
		}
	}
	return nil
}
