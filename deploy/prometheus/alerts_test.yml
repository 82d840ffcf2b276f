# For `promtool test rules`. Each case names all that fires, so it also shows that every other alert is silent.
# The instance "bad" has the fault. The others come close to it.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: down
    interval: 1m
    input_series:
      - {series: 'up{job="assay", instance="bad"}', values: 1 0x10}
      - {series: 'up{job="assay", instance="blip"}', values: 1 1 1 1 0 0 1x5}
      - {series: 'up{job="node", instance="other"}', values: 0x10}
    promql_expr_test:
      - eval_time: 2m
        expr: &firing count by (alertname, instance, gpu) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="AssayDown", instance="bad"}', value: 1}

  - name: not ready
    interval: 1m
    input_series:
      - {series: 'assay_ready{job="assay", instance="bad"}', values: 1 0x40}
      - {series: 'assay_model_info{job="assay", instance="bad"}', values: 1x40}
      - {series: 'assay_ready{job="assay", instance="stuck"}', values: 0x40}
      - {series: 'assay_ready{job="assay", instance="slow"}', values: 0x20 1x20}
      - {series: 'assay_model_info{job="assay", instance="slow"}', values: _x21 1x20}
    promql_expr_test:
      - {eval_time: 5m, expr: *firing, exp_samples: []}
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="AssayNotServing", instance="bad"}', value: 1}
      - eval_time: 35m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="AssayNotServing", instance="bad"}', value: 1}
          - {labels: '{alertname="AssaySlowToLoad", instance="stuck"}', value: 1}

  - name: restarts, and is down just now
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="assay", instance="bad"}', values: 1 2 3 4 stale}
      - {series: 'assay_ready{job="assay", instance="bad"}', values: 0 0 0 0 stale}
      - {series: 'process_start_time_seconds{job="assay", instance="upgraded"}', values: 1 2x10}
      - {series: 'assay_ready{job="assay", instance="upgraded"}', values: 1x10}
      - {series: 'process_start_time_seconds{job="node", instance="other"}', values: 1+1x10}
    promql_expr_test:
      - {eval_time: 2m, expr: *firing, exp_samples: []}
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="AssayRestarting", instance="bad"}', value: 1}

  - name: one error
    interval: 1m
    input_series:
      - {series: 'assay_requests_finished_total{job="assay", instance="bad", reason="error"}', values: 0 0 0 1x20}
      - {series: 'assay_requests_finished_total{job="assay", instance="restarted", reason="error"}', values: 5 0x20}
      - {series: 'assay_requests_finished_total{job="assay", instance="left", reason="cancelled"}', values: 0+9x20}
    promql_expr_test:
      - {eval_time: 2m, expr: *firing, exp_samples: []}
      - eval_time: 4m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="AssayRequestsFailing", instance="bad"}', value: 1}
      - {eval_time: 20m, expr: *firing, exp_samples: []}

  - name: verdicts
    interval: 1m
    input_series:
      - {series: 'assay_model_info{job="assay", instance="bad", verdict="failed"}', values: 1x5}
      - {series: 'assay_model_info{job="assay", instance="fine", verdict="certified"}', values: 1x5}
      - {series: 'assay_model_info{job="assay", instance="unknown", verdict="none"}', values: 1x5}
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="AssayModelFailedCertification", instance="bad"}', value: 1}

  - name: overload
    interval: 1m
    input_series:
      - {series: 'assay_requests_refused_total{job="assay", instance="bad", reason="queue_full"}', values: 0+3x20}
      - {series: 'assay_requests_finished_total{job="assay", instance="bad", reason="expired"}', values: 0x20}
      - {series: 'assay_requests_refused_total{job="assay", instance="late", reason="queue_full"}', values: 0x20}
      - {series: 'assay_requests_finished_total{job="assay", instance="late", reason="expired"}', values: 0+3x20}
      - {series: 'assay_requests_refused_total{job="assay", instance="burst", reason="queue_full"}', values: 0 50x20}
      - {series: 'assay_requests_refused_total{job="assay", instance="misused", reason="invalid"}', values: 0+3x20}
    promql_expr_test:
      - {eval_time: 8m, expr: *firing, exp_samples: []}
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="AssayTurningWorkAway", instance="bad"}', value: 1}
          - {labels: '{alertname="AssayTurningWorkAway", instance="late"}', value: 1}

  - name: first tokens
    interval: 1m
    input_series:
      - {series: 'assay_time_to_first_token_seconds_bucket{job="assay", instance="bad", le="10"}', values: 0+90x20}
      - {series: 'assay_time_to_first_token_seconds_bucket{job="assay", instance="bad", le="20"}', values: 0+100x20}
      - {series: 'assay_time_to_first_token_seconds_bucket{job="assay", instance="bad", le="+Inf"}', values: 0+100x20}
      - {series: 'assay_time_to_first_token_seconds_bucket{job="assay", instance="fine", le="10"}', values: 0+96x20}
      - {series: 'assay_time_to_first_token_seconds_bucket{job="assay", instance="fine", le="20"}', values: 0+100x20}
      - {series: 'assay_time_to_first_token_seconds_bucket{job="assay", instance="fine", le="+Inf"}', values: 0+100x20}
    promql_expr_test:
      - {eval_time: 8m, expr: *firing, exp_samples: []}
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="AssaySlowFirstToken", instance="bad"}', value: 1}

  - name: token gaps
    interval: 1m
    input_series:
      - {series: 'assay_token_gap_seconds_bucket{job="assay", instance="bad", le="0.5"}', values: 0+90x20}
      - {series: 'assay_token_gap_seconds_bucket{job="assay", instance="bad", le="1"}', values: 0+100x20}
      - {series: 'assay_token_gap_seconds_bucket{job="assay", instance="bad", le="+Inf"}', values: 0+100x20}
      - {series: 'assay_token_gap_seconds_bucket{job="assay", instance="fine", le="0.5"}', values: 0+96x20}
      - {series: 'assay_token_gap_seconds_bucket{job="assay", instance="fine", le="1"}', values: 0+100x20}
      - {series: 'assay_token_gap_seconds_bucket{job="assay", instance="fine", le="+Inf"}', values: 0+100x20}
    promql_expr_test:
      - {eval_time: 8m, expr: *firing, exp_samples: []}
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="AssaySlowTokens", instance="bad"}', value: 1}

  - name: pauses
    interval: 1m
    input_series:
      - {series: 'assay_preemptions_total{job="assay", instance="bad"}', values: 0+12x20}
      - {series: 'assay_requests_finished_total{job="assay", instance="bad", reason="stop"}', values: 0+50x20}
      - {series: 'assay_requests_finished_total{job="assay", instance="bad", reason="length"}', values: 0+50x20}
      - {series: 'assay_preemptions_total{job="assay", instance="fine"}', values: 0+8x20}
      - {series: 'assay_requests_finished_total{job="assay", instance="fine", reason="stop"}', values: 0+50x20}
      - {series: 'assay_requests_finished_total{job="assay", instance="fine", reason="length"}', values: 0+50x20}
    promql_expr_test:
      - {eval_time: 12m, expr: *firing, exp_samples: []}
      - eval_time: 18m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="AssayKvPoolTooSmall", instance="bad"}', value: 1}

  - name: a GPU drops off
    interval: 1m
    input_series:
      - {series: 'assay_ready{job="assay", instance="bad"}', values: 1x120}
      - {series: 'assay_gpu_temperature_celsius{job="assay", instance="bad", gpu="0"}', values: 60x120}
      - {series: 'assay_gpu_temperature_celsius{job="assay", instance="bad", gpu="1"}', values: 60 60 stale}
      - {series: 'assay_ready{job="assay", instance="retired"}', values: 1 1 stale}
      - {series: 'assay_gpu_temperature_celsius{job="assay", instance="retired", gpu="0"}', values: 60 60 stale}
    promql_expr_test:
      - {eval_time: 3m, expr: *firing, exp_samples: []}
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="AssayGpuLost", instance="bad", gpu="1"}', value: 1}
      - eval_time: 2h
        expr: *firing
        exp_samples:
          - {labels: '{alertname="AssayGpuLost", instance="bad", gpu="1"}', value: 1}

  - name: throttling
    interval: 1m
    input_series:
      - {series: 'assay_gpu_throttled{job="assay", instance="bad", gpu="0", reason="sw_thermal_slowdown"}', values: 1x20}
      - {series: 'assay_gpu_throttled{job="assay", instance="bad", gpu="1", reason="hw_power_brake_slowdown"}', values: 1x20}
      - {series: 'assay_gpu_throttled{job="assay", instance="busy", gpu="0", reason="sw_power_cap"}', values: 1x20}
      - {series: 'assay_gpu_throttled{job="assay", instance="blip", gpu="0", reason="hw_slowdown"}', values: 0x5 1 0x20}
    promql_expr_test:
      - {eval_time: 3m, expr: *firing, exp_samples: []}
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="AssayGpuThrottled", instance="bad", gpu="0"}', value: 1}
          - {labels: '{alertname="AssayGpuThrottled", instance="bad", gpu="1"}', value: 1}
