groups:
  - name: inferwatch
    rules:
      - alert: InferwatchBlind
        expr: absent(inferwatch_rounds_total) or sum(rate(inferwatch_rounds_total[3m])) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: inferwatch is evaluating no samples, so it would miss any fault.
      # A counter is born at its first error, and so has no increase. After a restart it may be born at its old value.
      - alert: InferwatchRuleFailing
        expr: >-
          increase(inferwatch_rule_failures_total[15m]) > 0
          or (inferwatch_rule_failures_total > 0 unless inferwatch_rule_failures_total offset 15m)
          or (inferwatch_rule_failures_total > 0 and ignoring (rule) changes(process_start_time_seconds[15m]) > 0)
        labels: {severity: warning}
        annotations:
          summary: 'The rule or step {{ $labels.rule }} of inferwatch raised an error, so it may miss faults. Its log has the traceback.'
      - alert: InferwatchTelemetryGap
        expr: max by (group) (inferwatch_open_findings{rule="telemetry_gap"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'inferwatch cannot check all of {{ $labels.group }} for faults. The open telemetry_gap incident says why.'
      - alert: InferwatchDown
        expr: up{job=~".*inferwatch.*"} == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: A process of inferwatch does not answer.
      - alert: InferwatchNotifierGone
        expr: >-
          absent(inferwatch_ready{command="notify"})
          and on () max(max_over_time(inferwatch_ready{command="notify"}[1d]))
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No notifier is running, so findings reach nobody.
      - alert: InferwatchNotReady
        expr: inferwatch_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A process of inferwatch cannot do its job. Its /readyz says why.
      - alert: InferwatchBehind
        expr: max(inferwatch_lag_records) > 200
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The workers are behind the samples topic, so findings are late.
      - alert: InferwatchClockSkew
        expr: max by (scraper) (abs(inferwatch_clock_skew_seconds)) > 120
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A scraper's clock differs from the workers' by over 2 minutes, so the times in findings are wrong.
      - alert: InferwatchMissingRounds
        expr: increase(inferwatch_missed_rounds_total[5m]) > 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A scraper needs longer than its interval. Give it CPU, or split the fleet.
      - alert: InferwatchLosingData
        expr: >-
          increase(inferwatch_buffer_dropped_records_total[10m]) > 0
          or increase(inferwatch_dead_letters_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Samples were dropped from a full buffer, or could not be read.
      - alert: InferwatchNotDelivering
        expr: >-
          inferwatch_notifier_oldest_pending_seconds > 300
          or increase(inferwatch_notifications_total{outcome="dropped"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A receiver is not taking findings.
