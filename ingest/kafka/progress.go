package kafka

import (
	"fmt"
	"time"

	"github.com/joinery/joinery/connector"
)

// progress gathers what the engine needs to keep a watermark for each partition.
type progress struct {
	report connector.Partitions
	// answered is when the last round of fetches ended.
	answered time.Time
}

// numberPartitions fixes each partition's place in the reports of this reading.
func (r *reading) numberPartitions() {
	r.sortPartitions()
	report := &r.progress.report
	for i, p := range r.ordered {
		p.place = int32(i)
		report.Names = append(report.Names, fmt.Sprintf("%s/%d/%s", p.topic, p.number, p.topicID))
	}
	// A table whose topics are yet to be made waits for them as it would for an empty partition.
	if len(r.ordered) == 0 {
		report.Names = []string{"no topic"}
	}
}

// noteRound counts a round of fetches as silence only for as long as the brokers were asked to wait. Past that, they were slow.
func (g *progress) noteRound(started time.Time, wait time.Duration) {
	now := time.Now()
	if !g.answered.IsZero() {
		g.report.Listened += started.Sub(g.answered)
	}
	g.report.Listened += min(now.Sub(started), wait)
	g.answered = now
}

// noteRows records that the rows which were last added to the commit come from p.
func (r *reading) noteRows(p *partition) {
	report := &r.progress.report
	for len(report.OfRow) < r.rows.Len() {
		report.OfRow = append(report.OfRow, p.place)
	}
}

// emitWithProgress commits events with the state of every partition.
func (r *reading) emitWithProgress(events connector.Events) error {
	report := &r.progress.report
	report.Busy, report.Ended = report.Busy[:0], report.Ended[:0]
	for _, p := range r.ordered {
		switch {
		case p.hasReached(p.end):
			report.Ended = append(report.Ended, p.place)
		case r.round == 0 || len(p.waiting) > 0 || p.hasBacklog() || p.uncommitted:
			report.Busy = append(report.Busy, p.place)
		}
	}
	events.Partitions = report
	err := r.emit(events)
	report.OfRow, report.Listened = report.OfRow[:0], 0
	return err
}

// reportSilence tells the engine that time has passed with no record, by which partitions become idle.
func (r *reading) reportSilence() error {
	if r.eventTime == nil || r.progress.answered.IsZero() {
		return nil
	}
	return r.emitWithProgress(connector.Events{})
}
