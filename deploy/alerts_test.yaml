# promtool test rules alerts_test.yaml. Samples are a minute apart; each test also has series that must not fire.
rule_files: [alerts.yaml]
tests:
  - name: a restart is not an outage
    interval: 1m
    input_series:
      - {series: 'up{job="joinery", instance="dead"}', values: 0x10}
      - {series: 'up{job="joinery", instance="restarted"}', values: 1x7 0 0 0}
      - {series: 'up{job="other", instance="other"}', values: 0x10}
    alert_rule_test:
      - alertname: JoineryDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: joinery, instance: dead}
            exp_annotations: {summary: dead is down or still starting, runbook: "docs/operations.md#the-server-is-down"}

  - name: a dimension's age is judged by its own settings
    interval: 1m
    input_series:
      - {series: 'joinery_dimension_age_seconds{name="users"}', values: 0+60x20}
      - {series: 'joinery_dimension_refresh_interval_seconds{name="users"}', values: 5+0x20}
      - {series: 'joinery_dimension_max_staleness_seconds{name="users"}', values: 900+0x20}
      - {series: 'joinery_gone{name="users"}', values: 0x20}
      - {series: 'joinery_dimension_age_seconds{name="hourly"}', values: 0+60x20}
      - {series: 'joinery_dimension_refresh_interval_seconds{name="hourly"}', values: 3600+0x20}
      - {series: 'joinery_dimension_age_seconds{name="manual"}', values: 86400+60x20}
      - {series: 'joinery_dimension_age_seconds{name="dropped"}', values: 0+60x20}
      - {series: 'joinery_dimension_refresh_interval_seconds{name="dropped"}', values: 5+0x20}
      - {series: 'joinery_dimension_max_staleness_seconds{name="dropped"}', values: 60+0x20}
      - {series: 'joinery_gone{name="dropped"}', values: 1+0x20}
    alert_rule_test:
      - {alertname: JoineryDimensionStale, eval_time: 10m}
      - alertname: JoineryDimensionStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, name: users}
            exp_annotations: {summary: users was last read 20m 0s ago, runbook: "docs/operations.md#a-dimension-is-stale"}
      - {alertname: JoineryDimensionExpired, eval_time: 15m}
      - alertname: JoineryDimensionExpired
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical, name: users}
            exp_annotations:
              summary: users is past its max-staleness, so posts that need it are refused
              runbook: docs/operations.md#a-dimension-is-stale

  - name: only a lasting failure to refresh counts
    interval: 1m
    input_series:
      - {series: 'joinery_failing{kind="table", name="users"}', values: 1+0x10}
      - {series: 'joinery_failing{kind="table", name="flaky"}', values: 1+0x4 0 1+0x4}
      - {series: 'joinery_failing{kind="sink", name="totals"}', values: 1+0x10}
    alert_rule_test:
      - alertname: JoineryRefreshFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, kind: table, name: users}
            exp_annotations: {summary: users cannot be read, runbook: "docs/operations.md#a-dimension-is-stale"}

  - name: a sink may be slow, stalled or stuck
    interval: 1m
    input_series:
      - {series: 'joinery_sink_lag{name="slow"}', values: 20000+1000x20}
      - {series: 'joinery_changes_total{name="slow"}', values: 0+100x20}
      - {series: 'joinery_sink_lag{name="stalled"}', values: 3+0x20}
      - {series: 'joinery_changes_total{name="stalled"}', values: 7+0x20}
      - {series: 'joinery_sink_stuck{name="stalled"}', values: 1+0x20}
      - {series: 'joinery_sink_lag{name="busy"}', values: 40+0x20}
      - {series: 'joinery_changes_total{name="busy"}', values: 0+90000x20}
      - {series: 'joinery_sink_stuck{name="busy"}', values: 0x20}
      - {series: 'joinery_sink_lag{name="idle"}', values: 0x20}
      - {series: 'joinery_changes_total{name="idle"}', values: 7+0x20}
    alert_rule_test:
      - {alertname: JoinerySinkBacklog, eval_time: 14m}
      - alertname: JoinerySinkBacklog
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, name: slow}
            exp_annotations: {summary: slow is 40000 transactions behind, runbook: "docs/operations.md#a-sink-is-behind"}
      - alertname: JoinerySinkStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, name: stalled}
            exp_annotations: {summary: stalled has a backlog and delivers nothing, runbook: "docs/operations.md#a-sink-is-behind"}
      - alertname: JoinerySinkStuck
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, name: stalled}
            exp_annotations: {summary: stalled has a change that its destination refuses, runbook: "docs/operations.md#a-sink-is-behind"}

  - name: history alone does not fill the disk
    interval: 1m
    input_series:
      - {series: 'joinery_disk_bytes{instance="filling"}', values: 800+10x25}
      - {series: 'joinery_disk_limit_bytes{instance="filling"}', values: 1000+0x25}
      - {series: 'joinery_disk_bytes{instance="history"}', values: 810+0x25}
      - {series: 'joinery_disk_limit_bytes{instance="history"}', values: 1000+0x25}
    alert_rule_test:
      - alertname: JoineryDiskFilling
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: filling}
            exp_annotations: {summary: The data folder of filling is at 92% of its limit, runbook: "docs/operations.md#the-disk-is-filling"}
      - {alertname: JoineryDiskFull, eval_time: 19m}
      - alertname: JoineryDiskFull
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: critical, instance: filling}
            exp_annotations: {summary: "The data folder of filling is full, so posts are refused", runbook: "docs/operations.md#the-disk-is-filling"}

  - name: bad events and other routes are not refused posts
    interval: 1m
    input_series:
      - {series: 'joinery_http_requests_total{instance="a", route="/v1/tables/{name}/events", code="200"}', values: 0+180x15}
      - {series: 'joinery_http_requests_total{instance="a", route="/v1/tables/{name}/events", code="503"}', values: 0+60x15}
      - {series: 'joinery_http_requests_total{instance="b", route="/v1/tables/{name}/events", code="400"}', values: 0+60x15}
      - {series: 'joinery_http_requests_total{instance="b", route="/v1/tables/{name}/refresh", code="502"}', values: 0+60x15}
    alert_rule_test:
      - alertname: JoineryPostsRefused
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a refuses 25% of posts, runbook: "docs/operations.md#posts-are-refused"}

  - name: joinery_failed_rows counts while it rises, or if it starts above zero
    interval: 1m
    input_series:
      - {series: 'joinery_failed_rows{name="rising"}', values: 0x25 3+0x5}
      - {series: 'joinery_failed_rows{name="new"}', values: _x25 3+0x5}
      - {series: 'joinery_failed_rows{name="old"}', values: 3+0x30}
      - {series: 'joinery_failed_rows{name="restarted"}', values: 3+0x25 0x5}
    alert_rule_test:
      - alertname: JoineryRowsSetAside
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, name: rising}
            exp_annotations: {summary: rising has set rows aside, runbook: "docs/operations.md#rows-are-set-aside"}
          - exp_labels: {severity: warning, name: new}
            exp_annotations: {summary: new has set rows aside, runbook: "docs/operations.md#rows-are-set-aside"}

  - name: joinery_late_rows counts while it rises, or if it starts above zero
    interval: 1m
    input_series:
      - {series: 'joinery_late_rows{name="rising"}', values: 0x25 3+0x5}
      - {series: 'joinery_late_rows{name="new"}', values: _x25 3+0x5}
      - {series: 'joinery_late_rows{name="old"}', values: 3+0x30}
      - {series: 'joinery_late_rows{name="restarted"}', values: 3+0x25 0x5}
    alert_rule_test:
      - alertname: JoineryRowsLate
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, name: rising}
            exp_annotations: {summary: rising has had rows behind its watermark, runbook: "docs/operations.md#rows-are-late"}
          - exp_labels: {severity: warning, name: new}
            exp_annotations: {summary: new has had rows behind its watermark, runbook: "docs/operations.md#rows-are-late"}

  - name: joinery_flink_late_rows counts while it rises
    interval: 1m
    input_series:
      - {series: 'joinery_flink_late_rows{instance="rising"}', values: 0x25 3+0x5}
      - {series: 'joinery_flink_late_rows{instance="old"}', values: 3+0x30}
      - {series: 'joinery_flink_late_rows{instance="replaced"}', values: 3+0x25 0x5}
    alert_rule_test:
      - alertname: JoineryRowsLateInFlink
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: rising}
            exp_annotations: {summary: The Flink job that rising leads has dropped late rows, runbook: "docs/operations.md#rows-are-late"}

  - name: joinery_future_rows counts while it rises, or if it starts above zero
    interval: 1m
    input_series:
      - {series: 'joinery_future_rows{name="rising"}', values: 0x25 3+0x5}
      - {series: 'joinery_future_rows{name="new"}', values: _x25 3+0x5}
      - {series: 'joinery_future_rows{name="old"}', values: 3+0x30}
      - {series: 'joinery_future_rows{name="restarted"}', values: 3+0x25 0x5}
    alert_rule_test:
      - alertname: JoineryRowsFromTheFuture
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, name: rising}
            exp_annotations: {summary: rising has had events dated far ahead, runbook: "docs/operations.md#rows-are-late"}
          - exp_labels: {severity: warning, name: new}
            exp_annotations: {summary: new has had events dated far ahead, runbook: "docs/operations.md#rows-are-late"}

  - name: a refused reload counts until one succeeds
    interval: 1m
    input_series:
      - {series: 'joinery_reload_failing{instance="shop"}', values: 0x5 1+0x25}
      - {series: 'joinery_reload_failing{instance="mended"}', values: 1+0x25 0x5}
    alert_rule_test:
      - alertname: JoineryReloadFailed
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: shop}
            exp_annotations: {summary: "shop refused a reload, so its next start may fail too", runbook: "docs/operations.md#a-reload-was-refused"}

  - name: one transaction over its budget counts for a while
    interval: 1m
    input_series:
      - {series: 'joinery_transactions_over_budget_total{instance="shop"}', values: 0x5 1+0x25}
    alert_rule_test:
      - alertname: JoineryOverBudget
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: shop}
            exp_annotations: {summary: shop has refused a transaction for its time or its size, runbook: "docs/operations.md#posts-are-refused"}
      - {alertname: JoineryOverBudget, eval_time: 25m}
