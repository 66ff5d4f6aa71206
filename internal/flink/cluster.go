package flink

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// stopTimeout is Flink's default for a checkpoint.
const stopTimeout = 10 * time.Minute

// Cluster is a JobManager.
type Cluster struct{ server }

// NewCluster makes no connection.
func NewCluster(address string) (*Cluster, error) {
	s, err := newServer("JobManager", address)
	return &Cluster{s}, err
}

// Job is one that the cluster runs, or has run.
type Job struct {
	ID    string `json:"jid"`
	Name  string
	State string
	Tasks struct{ Total, Running, Finished int }
}

// Ended reports whether it will never run again.
func (j Job) Ended() bool {
	return slices.Contains([]string{"FINISHED", "CANCELED", "FAILED"}, j.State)
}

// Working reports whether all its tasks have started.
func (j Job) Working() bool {
	return j.State == "RUNNING" && j.Tasks.Running+j.Tasks.Finished == j.Tasks.Total
}

// Jobs lists those that the cluster remembers.
func (c *Cluster) Jobs(ctx context.Context) ([]Job, error) {
	var overview struct{ Jobs []Job }
	err := c.call(ctx, http.MethodGet, "/jobs/overview", nil, &overview)
	return overview.Jobs, err
}

// Snapshot is a checkpoint or a savepoint. The zero one is none.
type Snapshot struct {
	ID   int64
	Path string `json:"external_path"`
}

// ReplyCacheTime is how long a JobManager repeats an answer about a job, unless 'web.refresh-interval' says otherwise.
const ReplyCacheTime = 3 * time.Second

// LatestSnapshot returns the last that a job had completed, up to ReplyCacheTime ago.
func (c *Cluster) LatestSnapshot(ctx context.Context, job string) (Snapshot, error) {
	var reply struct {
		Latest struct{ Completed, Savepoint Snapshot }
	}
	err := c.call(ctx, http.MethodGet, "/jobs/"+job+"/checkpoints", nil, &reply)
	if isNotFound(err) { // it never got so far
		err = nil
	}
	if reply.Latest.Savepoint.ID > reply.Latest.Completed.ID {
		return reply.Latest.Savepoint, err
	}
	return reply.Latest.Completed, err
}

// LastFailure returns the stack trace of a job's latest failure, or nothing.
func (c *Cluster) LastFailure(ctx context.Context, job string) string {
	var reply struct {
		ExceptionHistory struct{ Entries []struct{ Stacktrace string } }
	}
	if c.call(ctx, http.MethodGet, "/jobs/"+job+"/exceptions?maxExceptions=1", nil, &reply) != nil || len(reply.ExceptionHistory.Entries) == 0 {
		return ""
	}
	return reply.ExceptionHistory.Entries[0].Stacktrace
}

// Cancel asks a job to end.
func (c *Cluster) Cancel(ctx context.Context, job string) error {
	return c.call(ctx, http.MethodPatch, "/jobs/"+job+"?mode=cancel", nil, nil)
}

// Stop ends a job with a savepoint in a folder. It leaves windows open.
func (c *Cluster) Stop(ctx context.Context, job, folder string) (path string, err error) {
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	var trigger struct {
		ID string `json:"request-id"`
	}
	if err := c.call(ctx, http.MethodPost, "/jobs/"+job+"/stop", map[string]any{"drain": false, "targetDirectory": folder}, &trigger); err != nil {
		return "", err
	}
	var reply struct {
		Status    struct{ ID string }
		Operation struct {
			Location string
			Failure  struct {
				Trace string `json:"stack-trace"`
			} `json:"failure-cause"`
		}
	}
	err = poll(ctx, func() (bool, error) {
		err := c.call(ctx, http.MethodGet, "/jobs/"+job+"/savepoints/"+trigger.ID, nil, &reply)
		return reply.Status.ID == "COMPLETED", err
	})
	if err == nil && reply.Operation.Location == "" {
		err = fmt.Errorf("the savepoint failed: %w", &Refusal{Trace: reply.Operation.Failure.Trace})
	}
	return reply.Operation.Location, err
}

// lateRowsMetric ends the name of an operator's count of the rows that it has dropped for being late.
const lateRowsMetric = ".numLateRecordsDropped"

// LateRows adds up the late rows that a job's operators have dropped since its tasks last started.
func (c *Cluster) LateRows(ctx context.Context, job string) (total int64, err error) {
	var details struct{ Vertices []struct{ ID string } }
	if err := c.call(ctx, http.MethodGet, "/jobs/"+job, nil, &details); err != nil {
		return 0, err
	}
	for _, vertex := range details.Vertices {
		rows, err := c.sumMetrics(ctx, "/jobs/"+job+"/vertices/"+vertex.ID+"/subtasks/metrics", lateRowsMetric)
		if err != nil {
			return 0, err
		}
		total += rows
	}
	return total, nil
}

// sumMetrics adds up, over all subtasks, the metrics whose names have a suffix.
func (c *Cluster) sumMetrics(ctx context.Context, path, suffix string) (total int64, err error) {
	var listed []struct{ ID string }
	if err := c.call(ctx, http.MethodGet, path, nil, &listed); err != nil {
		return 0, err
	}
	for _, metric := range listed {
		if !strings.HasSuffix(metric.ID, suffix) {
			continue
		}
		var values []struct{ Sum float64 }
		if err := c.call(ctx, http.MethodGet, path+"?agg=sum&get="+url.QueryEscape(metric.ID), nil, &values); err != nil {
			return 0, err
		}
		for _, value := range values {
			total += int64(value.Sum)
		}
	}
	return total, nil
}
