# Alerts on a daemon's /metrics. They assume one scrape job for each ledger, named resledger or resledger-SOMETHING.
# Where the daemon takes tokens, give the job a --read token in `authorization.credentials_file`.
groups:
  - name: resledger-daemon
    rules:
      - alert: ResledgerDown
        expr: up{job=~"resledger(-.*)?"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. Check that it runs, and that the job's token is good."
      - alert: ResledgerCannotWrite
        expr: resledger_commit_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The last commit of {{ $labels.instance }} failed. Look for a full disk or a database that is down."
      - alert: ResledgerStoreUnreachable
        expr: resledger_store_reachable == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot follow the log, so its answers are out of date."
      - alert: ResledgerNoLeader
        expr: max by (job) (resledger_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No daemon of {{ $labels.job }} leads, so nothing is being recorded."
      - alert: ResledgerOverloaded
        expr: rate(resledger_requests_total{code="overloaded"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps turning writes away because its queue is full."
      - alert: ResledgerSlowCommits
        expr: histogram_quantile(0.99, rate(resledger_commit_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The slowest commits of {{ $labels.instance }} take over half a second. Check its disk or database."
      - alert: ResledgerClockBehindLog
        expr: resledger_time_ahead_seconds > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} is behind the log, so new entries share one time."

  # Daemons that share a database report the same cluster, so each of these fires once for the job.
  - name: resledger-cluster
    rules:
      - alert: ResledgerSourceNotWatched
        expr: max by (job, source) (resledger_gap_open) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nobody is watching {{ $labels.source }}. `resledger gaps` says since when, and why."
      - alert: ResledgerFindingsOpen
        expr: max by (job, code) (resledger_findings{code!="idle_reservation"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Open {{ $labels.code }} findings: {{ $value }}. `resledger findings` has the evidence."
      - alert: ResledgerIdleReservations
        expr: max by (job) (resledger_findings{code="idle_reservation"}) > 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "Reservations that nothing uses: {{ $value }}. `resledger findings` lists them."
      - alert: ResledgerAgentsUnreachable
        expr: max by (job) (resledger_agents{status="unreachable"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Unreachable agents: {{ $value }}. `resledger state` shows which."
