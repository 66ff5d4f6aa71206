package redis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/redis/go-redis/v9"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/redisurl"
	"github.com/joinery/joinery/row"
)

const (
	// lookupTimeout bounds one round trip, with its connecting and its retry.
	lookupTimeout = 2 * time.Second
	// pipelineKeys is the most keys in one round trip.
	pipelineKeys = 10_000
)

// Factory is the connector 'redis'.
var Factory = connector.Factory{Declare: declare, Open: openTable, AddressOptions: []string{"url"}}

func declare(def connector.Definition) connector.Traits {
	rows := def.Options.RowsIdentity()
	rows["url"] = connector.WithoutCredentials(rows["url"])
	return connector.Traits{Lookup: true, Rows: rows}
}

// lookupTable is a table whose rows live in Redis, one under each key.
type lookupTable struct {
	endpoint *redisurl.Endpoint
	schema   row.Schema
	keys     keyLayout
	dataType string
	reading  decode.Settings
	answered atomic.Int64

	// client is made at the first lookup, because making one resolves the server's name, and Open may do no I/O.
	client     redis.UniversalClient
	makeClient sync.Once
}

func openTable(def connector.Definition) (connector.Table, error) {
	if len(def.Schema.Key) == 0 {
		return connector.Table{}, problem.New(problem.BadSQL, "a redis table needs its columns and a primary key, "+
			"as in CREATE TABLE %s (id INT, name STRING, PRIMARY KEY (id) NOT ENFORCED)", def.Name)
	}
	for _, i := range def.Schema.Key {
		if c := def.Schema.Columns[i]; c.Type.Kind.IsNested() {
			return connector.Table{}, problem.New(problem.BadSQL, "column %s of type %s cannot be part of a Redis key", row.QuoteName(c.Name), c.Type)
		}
	}
	o := def.Options
	t := &lookupTable{
		schema: def.Schema, dataType: o.Choice("data-type", "hash", "hash", "json"), reading: readSettings(o),
		keys: keyLayout{prefix: o.String("key-prefix", ""), separator: o.String("key-separator", ":")},
	}
	if utf8.RuneCountInString(t.keys.separator) != 1 || t.keys.separator == `\` {
		o.Fail("key-separator", "is '%s', but must be one character other than a backslash", t.keys.separator)
	}
	if at, err := redisurl.Parse(o.Required("url"), o.ResolvePath); err != nil {
		o.Fail("url", "is not usable: %v", err)
	} else {
		t.endpoint = at
	}
	return connector.Table{Lookup: t}, nil
}

func (t *lookupTable) Describe(context.Context) (row.Schema, error) {
	if _, err := t.endpoint.LoadTLS(); err != nil {
		return row.Schema{}, problem.New(problem.BadSQL, "%v", err)
	}
	return t.schema, nil
}

// Invalidate has nothing to drop, since every lookup asks Redis.
func (t *lookupTable) Invalidate(context.Context) error { return nil }

func (t *lookupTable) Tiers() map[string]int64 { return map[string]int64{"redis": t.answered.Load()} }

func (t *lookupTable) Close() error {
	t.makeClient.Do(func() {}) // none may be made from now on
	if t.client == nil {
		return nil
	}
	return t.client.Close()
}

func (t *lookupTable) Index(schema *row.Schema, columns []int) (connector.Index, error) {
	if !slices.Equal(columns, schema.Key) {
		var names []string
		for _, i := range schema.Key {
			names = append(names, schema.Columns[i].Name)
		}
		return nil, problem.New(problem.BadSQL, "a redis table can be looked up only by its whole primary key; join on %s", strings.Join(names, " and "))
	}
	index := &keyIndex{table: t, schema: schema}
	switch {
	case len(schema.Columns) == len(schema.Key):
		index.layout = membership{}
	case t.dataType == "json":
		index.layout = newJSONLayout(schema, t.reading)
	default:
		index.layout = newHashLayout(schema, t.reading)
	}
	return index, nil
}

type keyIndex struct {
	table  *lookupTable
	schema *row.Schema
	layout valueLayout
}

// question is a key of a request that has been sent to Redis.
type question struct {
	key  int
	name string
}

func (x *keyIndex) Find(ctx context.Context, request connector.Request, found func(key int, encoded []byte)) error {
	questions, parts := make([]question, 0, len(request.Keys)), make([]row.Value, len(x.schema.Key))
	var names row.Arena
	for i, key := range request.Keys {
		row.DecodeRow(parts, key)
		if name, ok := x.table.keys.appendName(names.Buffer(), x.schema, parts); ok {
			questions = append(questions, question{i, names.Keep(name).Text()})
		}
	}
	for some := range slices.Chunk(questions, pipelineKeys) {
		replies, err := x.ask(ctx, some)
		if err != nil {
			return problem.New(problem.LookupUnanswered, "Redis did not answer for key %s: %v", codec.Quote(some[0].name), redisurl.Explain(err))
		}
		if err = x.deliver(request, some, replies, found); err != nil {
			return err
		}
	}
	x.table.answered.Add(int64(len(request.Keys)))
	return nil
}

// ask makes one round trip. An error that belongs to one key is left in its reply.
func (x *keyIndex) ask(ctx context.Context, questions []question) ([]redis.Cmder, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	x.table.makeClient.Do(func() { x.table.client = x.table.endpoint.NewClient() })
	if x.table.client == nil {
		return nil, redis.ErrClosed
	}
	replies, err := x.table.client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, q := range questions {
			x.layout.ask(ctx, pipe, q.name)
		}
		return nil
	})
	// A refused login may leave every reply empty, which must not pass for misses.
	if _, refusal := errors.AsType[redis.Error](err); refusal && slices.ContainsFunc(replies, func(r redis.Cmder) bool { return r.Err() != nil }) {
		return replies, nil
	}
	return replies, err
}

func (x *keyIndex) deliver(request connector.Request, questions []question, replies []redis.Cmder, found func(int, []byte)) error {
	values, parts := make([]row.Value, len(x.schema.Columns)), make([]row.Value, len(x.schema.Key))
	var rows row.Arena
	var scratch row.Batch
	for i, q := range questions {
		exists, err := false, replies[i].Err()
		clear(values)
		switch {
		case err == nil:
			exists, err = x.layout.read(replies[i], values, &scratch)
		case errors.Is(err, redis.Nil):
			continue
		case redis.HasErrorPrefix(err, "WRONGTYPE"):
			err = fmt.Errorf("its Redis type does not suit 'data-type' = '%s'; hash reads hashes, and json reads strings", x.table.dataType)
		default:
			err = redisurl.Explain(err)
		}
		if err != nil {
			return problem.New(problem.LookupUnanswered, "Redis key %s: %v", codec.Quote(q.name), err)
		}
		if exists {
			row.DecodeRow(parts, request.Keys[q.key])
			for p, column := range x.schema.Key {
				values[column] = parts[p]
			}
			found(q.key, rows.Keep(row.AppendRow(rows.Buffer(), values)).Bytes())
		}
	}
	return nil
}
