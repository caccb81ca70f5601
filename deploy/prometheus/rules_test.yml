rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - name: healthy, with a short rebalance
    interval: 1m
    input_series:
      - {series: 'inferwatch_rounds_total', values: 0+12x30}
      - {series: 'up{job="inferwatch"}', values: 1x30}
      - {series: 'inferwatch_ready{command="notify"}', values: 1x30}
      - {series: 'inferwatch_ready{command="detect"}', values: 1x18 0 0 1x10}
      - {series: 'inferwatch_lag_records', values: 0x18 900 900 0x10}
      - {series: 'inferwatch_missed_rounds_total', values: 0x10 1x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
  - name: nothing runs
    interval: 1m
    input_series: []
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="InferwatchBlind"}', value: 1}
  - name: running, but evaluating nothing
    interval: 1m
    input_series:
      - {series: 'inferwatch_rounds_total', values: 0+12x10 120x20}
      - {series: 'inferwatch_ready{command="scrape"}', values: 1x10 0x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="InferwatchBlind"}', value: 1}
          - {labels: '{alertname="InferwatchNotReady"}', value: 1}
  - name: the notifier has died
    interval: 1m
    input_series:
      - {series: 'inferwatch_rounds_total', values: 0+12x30}
      - {series: 'up{job="inferwatch"}', values: 1x10 0x20}
      - {series: 'inferwatch_ready{command="notify"}', values: 1x10 stale}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="InferwatchDown"}', value: 1}
          - {labels: '{alertname="InferwatchNotifierGone"}', value: 1}
  - name: overloaded
    interval: 1m
    input_series:
      - {series: 'inferwatch_rounds_total', values: 0+12x30}
      - {series: 'inferwatch_lag_records', values: 0+100x30}
      - {series: 'inferwatch_missed_rounds_total', values: 0+3x30}
      - {series: 'inferwatch_buffer_dropped_records_total', values: 0x15 9x15}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="InferwatchBehind"}', value: 1}
          - {labels: '{alertname="InferwatchMissingRounds"}', value: 1}
          - {labels: '{alertname="InferwatchLosingData"}', value: 1}
  - name: one scraper's clock is slow
    interval: 1m
    input_series:
      - {series: 'inferwatch_rounds_total', values: 0+12x30}
      - {series: 'inferwatch_clock_skew_seconds{scraper="a"}', values: -360+0x30}
      - {series: 'inferwatch_clock_skew_seconds{scraper="b"}', values: -20+0x30}
    promql_expr_test:
      - expr: count by (alertname, scraper) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="InferwatchClockSkew", scraper="a"}', value: 1}
  - name: a receiver is down
    interval: 1m
    input_series:
      - {series: 'inferwatch_rounds_total', values: 0+12x30}
      - {series: 'inferwatch_notifier_oldest_pending_seconds', values: 0+60x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="InferwatchNotDelivering"}', value: 1}
  - name: a rule raises once
    interval: 1m
    input_series:
      - {series: 'inferwatch_rounds_total', values: 0+12x60}
      - {series: 'inferwatch_rule_failures_total{job="inferwatch", rule="error_rate"}', values: _x20 1x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="InferwatchRuleFailing"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 34m
        exp_samples:
          - {labels: '{alertname="InferwatchRuleFailing"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: []
  - name: a rule raises again
    interval: 1m
    input_series:
      - {series: 'inferwatch_rounds_total', values: 0+12x60}
      - {series: 'inferwatch_rule_failures_total{job="inferwatch", rule="error_rate"}', values: 1x30 2x29}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 31m
        exp_samples:
          - {labels: '{alertname="InferwatchRuleFailing"}', value: 1}
  - name: a rule raises once more, just after a restart
    interval: 1m
    input_series:
      - {series: 'inferwatch_rounds_total', values: 0+12x60}
      - {series: 'inferwatch_rule_failures_total{job="inferwatch", rule="error_rate"}', values: 1x30 stale 1x28}
      - {series: 'process_start_time_seconds{job="inferwatch"}', values: 100x30 stale 2000x28}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 32m
        exp_samples:
          - {labels: '{alertname="InferwatchRuleFailing"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 55m
        exp_samples: []
  - name: a group is not checked for long
    interval: 1m
    input_series:
      - {series: 'inferwatch_rounds_total', values: 0+12x60}
      - {series: 'inferwatch_open_findings{group="chat", rule="telemetry_gap", severity="warning"}', values: _x20 1x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 31m
        exp_samples:
          - {labels: '{alertname="InferwatchTelemetryGap"}', value: 1}
