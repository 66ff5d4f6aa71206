package redis

import (
	"context"
	"errors"
	"log/slog"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/row"
)

// table is a source with Redis behind it. While the source answers, no call here waits for Redis.
type table struct {
	connector.Dimension
	store     *store
	publisher *publisher
	logger    *slog.Logger
}

func (t *table) Describe(ctx context.Context) (row.Schema, error) {
	schema, err := t.Dimension.Describe(ctx)
	if !errors.Is(err, dimension.ErrUnreachable) {
		return schema, err
	}
	held, cacheErr := t.store.open(ctx)
	if cacheErr != nil {
		t.logNoCopy(cacheErr)
		return row.Schema{}, err
	}
	return held.schema, nil
}

func (t *table) Scan(ctx context.Context, scan connector.Scan, emit func(*row.Batch) error) (connector.Version, error) {
	recorder := newRecorder(t.publisher.latest.Load())
	var emitErr error
	emitted := false
	record := func(batch *row.Batch) error {
		recorder.add(batch)
		emitted, emitErr = true, emit(batch)
		return emitErr
	}
	inner := scan
	if scan.Restart != nil {
		inner.Restart = func() {
			scan.Restart()
			recorder.discard()
			recorder, emitted = newRecorder(t.publisher.latest.Load()), false
		}
	}
	version, err := t.Dimension.Scan(ctx, inner, record)
	if scan.Reason == connector.FirstLoad && emitErr == nil && errors.Is(err, dimension.ErrUnreachable) {
		if emitted && inner.Restart != nil {
			inner.Restart()
		}
		if !emitted {
			version, err = t.scanCopy(ctx, scan.Schema, record, err)
		}
	}
	if emitErr != nil {
		err = emitErr
	}
	if err != nil {
		recorder.discard()
		return connector.Version{}, err
	}
	return t.publishOnCommit(version, scan.Schema, recorder), nil
}

// scanCopy reads the table from Redis. If that fails too, the source's error is the one that matters.
func (t *table) scanCopy(ctx context.Context, schema *row.Schema, emit func(*row.Batch) error, cause error) (connector.Version, error) {
	held, err := t.store.open(ctx)
	if err == nil {
		err = t.store.read(ctx, held, schema, emit)
	}
	if err != nil {
		t.logNoCopy(err)
		return connector.Version{}, cause
	}
	t.logger.Warn("loaded the copy in Redis, since the source is unreachable", "as_of", held.asOf, "cause", cause)
	return connector.Version{AsOf: held.asOf, Tier: "redis"}, nil
}

func (t *table) logNoCopy(err error) {
	t.logger.Warn("the source is unreachable, and Redis cannot stand in", "error", err)
}

func (t *table) publishOnCommit(version connector.Version, schema *row.Schema, recorder *recorder) connector.Version {
	copied, settle := recorder.finish(schema, version.AsOf), version.Settle
	version.Settle = func(committed bool) {
		if committed {
			t.publisher.offer(copied)
		} else {
			recorder.discard()
		}
		if settle != nil {
			settle(committed)
		}
	}
	return version
}

func (t *table) Close() error {
	t.publisher.stop()
	return t.Dimension.Close()
}
