package fleet

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/joinery/joinery/internal/flink"
	"github.com/joinery/joinery/internal/retry"
)

// lateRowsInterval is how often a JobManager collects its metrics by default.
const lateRowsInterval = 10 * time.Second

// LateRowsMetric shows the late rows that m's Flink job has dropped. It is 0 on all but the leader, and for a nil m,
// so that every server has the series that the alert rules name.
func LateRowsMetric(m *Member) prometheus.Collector {
	options := prometheus.GaugeOpts{Name: "joinery_flink_late_rows", Help: "Late rows that the Flink job has dropped, on its fleet's leader."}
	return prometheus.NewGaugeFunc(options, func() float64 {
		if m == nil || m.job == nil {
			return 0
		}
		return float64(m.job.lateRows.Load())
	})
}

// countLateRows reads the running job's count, which only Flink has, so that the leader's metrics can show it.
// It runs beside the supervisor, which a slow answer must not hold up.
func (j *job) countLateRows(ctx context.Context) {
	defer j.lateRows.Store(0) // the next leader shows it
	for retry.Sleep(ctx, lateRowsInterval) == nil {
		running := j.running.Load()
		if running == nil {
			continue
		}
		if rows, err := running.cluster.LateRows(ctx, running.id); err == nil {
			j.lateRows.Store(rows)
		} else if ctx.Err() == nil {
			j.logger.Warn("reading the Flink job's count of late rows", "error", j.secrets.HideError(err))
		}
	}
}

// runningJob says where to ask about a job whose tasks have all started.
type runningJob struct {
	cluster *flink.Cluster
	id      string
}
