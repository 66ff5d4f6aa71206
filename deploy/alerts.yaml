# Prometheus alert rules. JoineryDown expects the scrape job to be named joinery.
groups:
  - name: joinery
    rules:
      - alert: JoineryDown
        expr: up{job="joinery"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down or still starting"
          runbook: docs/operations.md#the-server-is-down

      # A table that is refreshed by hand, or never, has no interval and so is never stale.
      - alert: JoineryDimensionStale
        expr: |
          joinery_dimension_age_seconds > 3 * joinery_dimension_refresh_interval_seconds + 300
          unless joinery_gone == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} was last read {{ $value | humanizeDuration }} ago"
          runbook: docs/operations.md#a-dimension-is-stale

      - alert: JoineryDimensionExpired
        expr: |
          joinery_dimension_age_seconds > joinery_dimension_max_staleness_seconds
          unless joinery_gone == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} is past its max-staleness, so posts that need it are refused"
          runbook: docs/operations.md#a-dimension-is-stale

      - alert: JoineryRefreshFailing
        expr: joinery_failing{kind="table"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} cannot be read"
          runbook: docs/operations.md#a-dimension-is-stale

      - alert: JoinerySinkBacklog
        expr: joinery_sink_lag > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is {{ $value }} transactions behind"
          runbook: docs/operations.md#a-sink-is-behind

      # A quiet pipeline would take days to reach the backlog above.
      - alert: JoinerySinkStalled
        expr: joinery_sink_lag > 0 and increase(joinery_changes_total[5m]) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has a backlog and delivers nothing"
          runbook: docs/operations.md#a-sink-is-behind

      - alert: JoinerySinkStuck
        expr: joinery_sink_stuck == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} has a change that its destination refuses"
          runbook: docs/operations.md#a-sink-is-behind

      # These counts may be above zero at their first scrape, which increase() alone would miss.
      - alert: JoineryRowsSetAside
        expr: increase(joinery_failed_rows[15m]) > 0 or (joinery_failed_rows > 0 unless joinery_failed_rows offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has set rows aside"
          runbook: docs/operations.md#rows-are-set-aside

      - alert: JoineryRowsLate
        expr: increase(joinery_late_rows[15m]) > 0 or (joinery_late_rows > 0 unless joinery_late_rows offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has had rows behind its watermark"
          runbook: docs/operations.md#rows-are-late

      - alert: JoineryRowsLateInFlink
        expr: increase(joinery_flink_late_rows[15m]) > 0 or (joinery_flink_late_rows > 0 unless joinery_flink_late_rows offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "The Flink job that {{ $labels.instance }} leads has dropped late rows"
          runbook: docs/operations.md#rows-are-late

      - alert: JoineryRowsFromTheFuture
        expr: increase(joinery_future_rows[15m]) > 0 or (joinery_future_rows > 0 unless joinery_future_rows offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has had events dated far ahead"
          runbook: docs/operations.md#rows-are-late

      # A healthy folder may fill to 80%, where history is trimmed. What is left above that cannot be.
      - alert: JoineryDiskFilling
        expr: joinery_disk_bytes / joinery_disk_limit_bytes > 0.85
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The data folder of {{ $labels.instance }} is at {{ $value | humanizePercentage }} of its limit"
          runbook: docs/operations.md#the-disk-is-filling

      - alert: JoineryDiskFull
        expr: joinery_disk_bytes >= joinery_disk_limit_bytes
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The data folder of {{ $labels.instance }} is full, so posts are refused"
          runbook: docs/operations.md#the-disk-is-filling

      - alert: JoineryPostsRefused
        expr: |
          sum without (route, code) (rate(joinery_http_requests_total{route=~".*/events", code=~"5.."}[5m]))
          / sum without (route, code) (rate(joinery_http_requests_total{route=~".*/events"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses {{ $value | humanizePercentage }} of posts"
          runbook: docs/operations.md#posts-are-refused

      - alert: JoineryOverBudget
        expr: increase(joinery_transactions_over_budget_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused a transaction for its time or its size"
          runbook: docs/operations.md#posts-are-refused

      - alert: JoineryReloadFailed
        expr: joinery_reload_failing == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a reload, so its next start may fail too"
          runbook: docs/operations.md#a-reload-was-refused
