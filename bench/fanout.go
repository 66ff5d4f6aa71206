package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/joinery/joinery/internal/testservices"
)

const (
	manySubscribers = 1000
	fanOutPosts     = 100
)

// subscribers counts the encodings that many subscribers of one view cost.
func (b *bench) subscribers(ctx context.Context) error {
	s, bodies, err := b.startWith(ctx, workloads[0], 10)
	if err != nil {
		return err
	}
	defer s.stop()
	subs := make([]*subscriber, manySubscribers)
	for i := range subs {
		if subs[i], err = subscribe(s, "?from=now", nil); err != nil {
			return err
		}
	}
	encodings := -s.metric("joinery_sse_encodings_total")
	last, err := postAll(s, ordersPath, bodies[:fanOutPosts])
	for _, sub := range subs {
		if err == nil {
			_, err = sub.wait(ctx, last)
		}
		if err == nil && sub.fold(1) != subs[0].fold(1) {
			err = errors.New("two subscribers got different rows")
		}
	}
	if err != nil {
		return err
	}
	encodings += s.metric("joinery_sse_encodings_total")
	fmt.Printf("subscribers %d of them, %d transactions: %.0f encodings\n", manySubscribers, fanOutPosts, encodings)
	return nil
}

// kafka times the lookup workload until a real broker has every change.
func (b *bench) kafka(ctx context.Context) error {
	settings, err := testservices.Share("kafka")
	if err != nil {
		return err
	}
	defer testservices.StopAll()
	_, broker, _ := strings.Cut(settings[0], "=")
	topic := testservices.Topic()
	s, bodies, err := b.startWith(ctx, workloads[0], eventsPerPost)
	if err != nil {
		return err
	}
	defer s.stop()
	err = s.sql(fmt.Sprintf(`CREATE TABLE sink (order_id BIGINT PRIMARY KEY NOT ENFORCED, user_id BIGINT, amount BIGINT, product STRING,
		order_time STRING, user_name STRING, age BIGINT, city STRING) WITH ('connector' = 'upsert-kafka', 'topic' = '%s',
		'properties.bootstrap.servers' = '%s', 'key.format' = 'json', 'value.format' = 'json'); INSERT INTO sink SELECT * FROM result`, topic, broker))
	if err != nil {
		return err
	}
	began := time.Now()
	last, err := postAll(s, ordersPath, bodies)
	if err == nil {
		err = awaitSink(s, last)
	}
	if err != nil {
		return err
	}
	rate := float64(b.Events) / time.Since(began).Seconds()
	if records, err := countRecords(ctx, broker, topic); err != nil || records != int64(b.Events) {
		return errors.Join(err, fmt.Errorf("the topic has %d records", records))
	}
	fmt.Printf("kafka       %.0f changes/s from the first post until the broker has the last\n", rate)
	return nil
}

func awaitSink(s *server, seq uint64) error {
	for deadline := time.Now().Add(5 * time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		var sink struct{ Status struct{ Seq uint64 } }
		reply, err := s.call(http.MethodGet, "/v1/sinks/sink", "")
		if err == nil {
			err = json.Unmarshal(reply, &sink)
		}
		if err != nil || sink.Status.Seq >= seq {
			return err
		}
	}
	return errors.New("the sink did not catch up")
}

func countRecords(ctx context.Context, broker, topic string) (total int64, err error) {
	partitions, err := kafka.LookupPartitions(ctx, "tcp", broker, topic)
	if err != nil {
		return 0, err
	}
	for _, partition := range partitions {
		conn, err := kafka.DialPartition(ctx, "tcp", broker, partition)
		if err != nil {
			return 0, err
		}
		records, err := conn.ReadLastOffset()
		total += records
		if errors.Join(err, conn.Close()) != nil {
			return 0, err
		}
	}
	return total, nil
}
