package api

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/joinery/joinery/enrich"
)

type metrics struct {
	handler            http.Handler
	requests           *prometheus.CounterVec
	durations          *prometheus.HistogramVec
	series             cache[outcome, series]
	accepted, rejected prometheus.Counter
	snapshots, stalled prometheus.Counter
}

type outcome struct {
	route  string
	status int
}

// series saves each request the hashing of its labels.
type series struct {
	count    prometheus.Counter
	duration prometheus.Observer // nil for a stream, whose length says nothing of speed
}

func newMetrics(s *server, extra []prometheus.Collector) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		engineCollector{s.engine},
	)
	registry.MustRegister(extra...)
	add := promauto.With(registry)
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "joinery_sse_subscribers", Help: "Open change streams."},
		func() float64 { return float64(s.subscribers.count()) })
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "joinery_sse_buffered_bytes", Help: "Encoded messages kept for subscribers."},
		func() float64 { return float64(s.feeds.bytes.Load() + s.routers.bytes.Load()) })
	add.NewCounterFunc(prometheus.CounterOpts{
		Name: "joinery_sse_encodings_total", Help: "Transactions, or parts of them, read from the log and encoded.",
	}, func() float64 { return float64(s.feeds.encodings.Load() + s.routers.encodings.Load()) })
	add.NewCounterFunc(prometheus.CounterOpts{
		Name: "joinery_sse_routed_changes_total", Help: "Changes that were tried against a subscriber's filter because their values led there.",
	}, func() float64 { return float64(s.routers.tests.Load()) })
	counter := func(name, help string) prometheus.Counter {
		return add.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &metrics{
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests: add.NewCounterVec(prometheus.CounterOpts{
			Name: "joinery_http_requests_total", Help: "Finished requests.",
		}, []string{"route", "code"}),
		durations: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "joinery_http_request_duration_seconds", Help: "Time to reply, streams aside.",
			Buckets: []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, 1, 5, 30},
		}, []string{"route"}),
		accepted:  counter("joinery_events_accepted_total", "Events taken over HTTP."),
		rejected:  counter("joinery_events_rejected_total", "Events left out by on_error=skip."),
		snapshots: counter("joinery_sse_snapshots_total", "Resets sent to subscribers."),
		stalled:   counter("joinery_stalled_clients_total", "Clients disconnected for holding memory that others needed."),
	}
}

func (m *metrics) record(route string, status int, took time.Duration) {
	key := outcome{route, cmp.Or(status, http.StatusOK)}
	found := m.series.get(key, func() series {
		made := series{count: m.requests.WithLabelValues(route, strconv.Itoa(key.status))}
		if !strings.HasSuffix(route, "/changes") {
			made.duration = m.durations.WithLabelValues(route)
		}
		return made
	})
	found.count.Inc()
	if found.duration != nil {
		found.duration.Observe(took.Seconds())
	}
}

// reading is one metric drawn from a T.
type reading[T any] struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(T) float64
}

func read[T any, N int64 | uint64](name, help string, labels []string, value func(T) N) reading[T] {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	desc := prometheus.NewDesc("joinery_"+name, help, labels, nil)
	return reading[T]{desc, kind, func(from T) float64 { return float64(value(from)) }}
}

var (
	byName = []string{"kind", "name"}

	engineReadings = []reading[enrich.Stats]{
		read("seq", "The last committed transaction.", nil, func(s enrich.Stats) uint64 { return s.Seq }),
		read("memory_state_bytes", "All state held in memory.", nil, func(s enrich.Stats) int64 { return s.StateBytes }),
		read("memory_reads_bytes", "Memory reserved by scans and their results.", nil, func(s enrich.Stats) int64 { return s.ReadBytes }),
		read("reads_waiting", "Reads that wait for memory.", nil, func(s enrich.Stats) int64 { return s.ReadsWaiting }),
		read("reads_refused_total", "Reads refused for want of memory.", nil, func(s enrich.Stats) int64 { return s.ReadsRefused }),
		read("disk_bytes", "The size of the data folder.", nil, func(s enrich.Stats) int64 { return s.DiskBytes }),
		read("disk_limit_bytes", "The size of the data folder at which posts are refused.", nil, func(s enrich.Stats) int64 { return s.DiskLimit }),
		read("syncs_total", "Syncs of the log.", nil, func(s enrich.Stats) int64 { return s.Syncs }),
		read("rows_visited_total", "Stored rows that queries and readers have read or tried.", nil, func(s enrich.Stats) int64 { return s.RowsVisited }),
		read("logged_bytes_total", "Bytes written to the log.", nil, func(s enrich.Stats) int64 { return s.BytesLogged }),
		read("transactions_over_budget_total", "Transactions that were refused for their time or their size.", nil, func(s enrich.Stats) int64 { return s.OverBudget }),
		read("checkpoints_total", "Checkpoints of the state.", nil, func(s enrich.Stats) int64 { return s.Checkpoints }),
	}
	commonReadings = []reading[enrich.Status]{
		read("changes_total", "Changes emitted or delivered.", byName, func(s enrich.Status) int64 { return s.Changes }),
		read("state_bytes", "State held in memory.", byName, func(s enrich.Status) int64 { return s.StateBytes }),
		read("failing", "1 if the latest refresh or delivery failed, or a query's timers are held up.", byName,
			func(s enrich.Status) int64 { return oneIf(s.LastError != "") }),
		read("failed_rows", "Rows that a query left out, or records that a source set aside.", byName,
			func(s enrich.Status) int64 { return s.FailedRows }),
	}
	lateRows   = read("late_rows", "Rows that reached a query behind its watermark.", byName, func(s enrich.Status) int64 { return s.LateRows })
	futureRows = read("future_rows", "Events too far ahead of their arrival to move a query's watermark.", byName,
		func(s enrich.Status) int64 { return s.FutureRows })
	kindReadings = map[enrich.Kind][]reading[enrich.Status]{
		enrich.KindTable: {
			read("rows", "Rows in a keyed table or dimension.", byName, func(s enrich.Status) int64 { return s.Rows }),
			read("history_bytes", "Disk taken by a table's past versions, or by the answers to its lookups.", byName,
				func(s enrich.Status) int64 { return s.HistoryBytes }),
			read("lookup_hits_total", "Lookups that found a row.", byName, func(s enrich.Status) int64 { return s.LookupHits }),
			read("lookup_misses_total", "Lookups that found none.", byName, func(s enrich.Status) int64 { return s.LookupMisses }),
			read("refreshes_total", "Scans of a dimension.", byName, func(s enrich.Status) int64 { return s.Refreshes }),
			read("refresh_failures_total", "Scans that failed.", byName, func(s enrich.Status) int64 { return s.RefreshFailures }),
			read("gone", "1 if a monitor's table was dropped or no longer matches.", byName, func(s enrich.Status) int64 { return oneIf(s.Gone) }),
		},
		enrich.KindView: {lateRows, futureRows},
		enrich.KindSink: {
			lateRows, futureRows,
			read("sink_lag", "Transactions that a sink is behind.", byName, func(s enrich.Status) uint64 { return s.Lag }),
			read("sink_stuck", "1 if a sink's destination refuses its next change.", byName, func(s enrich.Status) int64 { return oneIf(s.Stuck) }),
		},
	}
	dimensionAge = prometheus.NewDesc("joinery_dimension_age_seconds", "Time since a dimension's source was read.", byName, nil)
	interval     = prometheus.NewDesc("joinery_dimension_refresh_interval_seconds", "The pause between a dimension's periodic scans.", byName, nil)
	maxStaleness = prometheus.NewDesc("joinery_dimension_max_staleness_seconds", "The age past which a dimension's posts are refused.", byName, nil)
	tierKeys     = prometheus.NewDesc("joinery_lookup_tier_keys_total", "Keys that a cache tier answered.", []string{"kind", "name", "tier"}, nil)
)

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// engineCollector reads the engine at each scrape, so that a dropped table leaves no series behind.
type engineCollector struct{ engine Backend }

// Describe sends nothing, which tells the registry that the series come and go.
func (engineCollector) Describe(chan<- *prometheus.Desc) {}

func (c engineCollector) Collect(out chan<- prometheus.Metric) {
	collect(out, engineReadings, c.engine.Stats())
	for kind, readings := range kindReadings {
		for _, info := range c.engine.List(kind) {
			labels := []string{string(kind), strings.ToValidUTF8(info.Name, "?")}
			collect(out, commonReadings, info.Status, labels...)
			collect(out, readings, info.Status, labels...)
			for tier, keys := range info.Status.Tiers {
				out <- prometheus.MustNewConstMetric(tierKeys, prometheus.CounterValue, float64(keys), append(labels, tier)...)
			}
			if at := info.Status.RefreshedAt; !at.IsZero() {
				out <- prometheus.MustNewConstMetric(dimensionAge, prometheus.GaugeValue, time.Since(at).Seconds(), labels...)
			}
			collectIfSet(out, interval, info.Status.RefreshInterval, labels)
			collectIfSet(out, maxStaleness, info.Status.MaxStaleness, labels)
		}
	}
}

func collect[T any](out chan<- prometheus.Metric, readings []reading[T], from T, labels ...string) {
	for _, r := range readings {
		out <- prometheus.MustNewConstMetric(r.desc, r.kind, r.value(from), labels...)
	}
}

// collectIfSet leaves out a setting that a table lacks, so that an alert which compares with it stays silent.
func collectIfSet(out chan<- prometheus.Metric, desc *prometheus.Desc, setting time.Duration, labels []string) {
	if setting > 0 {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, setting.Seconds(), labels...)
	}
}
