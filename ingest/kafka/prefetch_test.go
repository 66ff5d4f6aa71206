package kafka_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/joinery/joinery/internal/testservices"
)

func TestABacklogIsReadOnceAndInOrderThoughFetchesFail(t *testing.T) {
	t.Parallel()
	const partitions, records = 2, 12_000
	broker := testservices.FakeKafka(t)
	f := startOn(t, broker.Addr, partitions)
	for partition := range int32(partitions) {
		var values []string
		for n := int(partition); n < records; n += partitions {
			var noise strings.Builder // so that the batches stay large when they are compressed
			for range 30 {
				noise.WriteString(rand.Text())
			}
			values = append(values, fmt.Sprintf(`{"n": %d, "noise": %q}`, n, &noise))
		}
		f.send(partition, values...)
	}
	var fetches atomic.Int64
	broker.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		return nil, kerr.NetworkException, fetches.Add(1)%4 == 0 // cuts the connection
	})
	f.sql(`CREATE TABLE t (n BIGINT, ts AS TO_TIMESTAMP_LTZ(n * 1000, 3), WATERMARK FOR ts AS ts) WITH ($KAFKA, 'format' = 'json', ` + earliest + `);
		CREATE VIEW v AS SELECT COUNT(*) AS events FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '100' SECOND)) GROUP BY window_start, window_end`)
	f.gives("SELECT COUNT(*), MIN(events), MAX(events) FROM v", "119|100|100")
	if fetches.Load() < 8 {
		t.Errorf("the backlog took only %d fetches", fetches.Load())
	}
}
