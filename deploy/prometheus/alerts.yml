# Alerts for Assay. AssayDown expects "assay" in the name of the scrape job; the others work with any name.
# The two latency limits suit chat on a GPU: set them to what your users can bear.
groups:
  - name: assay-availability
    rules:
      - alert: AssayDown
        expr: up{job=~".*assay.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      # assay_model_info appears once the model has loaded.
      - alert: AssayNotServing
        expr: assay_ready == 0 and on (job, instance) assay_model_info
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has stopped taking work; /ready says why."

      - alert: AssaySlowToLoad
        expr: assay_ready == 0 unless on (job, instance) assay_model_info
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is still loading; /ready shows the phase."

      - alert: AssayRestarting
        expr: changes(process_start_time_seconds[30m]) >= 3 and on (job, instance) last_over_time(assay_ready[30m])
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes."

      - alert: AssayRequestsFailing
        expr: increase(assay_requests_finished_total{reason="error"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Requests on {{ $labels.instance }} have ended in errors; see its log."

      - alert: AssayModelFailedCertification
        expr: max by (job, instance, model) (assay_model_info{verdict="failed"})
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} serves {{ $labels.model }}, which failed its certification."

  - name: assay-load
    rules:
      - alert: AssayTurningWorkAway
        expr: >
          sum by (job, instance) (
            rate(assay_requests_refused_total{reason="queue_full"}[5m])
            or rate(assay_requests_finished_total{reason="expired"}[5m])
          ) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The queue of {{ $labels.instance }} overflows or times out; add servers."

      - alert: AssaySlowFirstToken
        expr: histogram_quantile(0.95, rate(assay_time_to_first_token_seconds_bucket[5m])) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One request in 20 on {{ $labels.instance }} waits over 10 s for its first token."

      - alert: AssaySlowTokens
        expr: histogram_quantile(0.95, rate(assay_token_gap_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One token in 20 on {{ $labels.instance }} takes over 0.5 s."

      # More than one pause for ten requests.
      - alert: AssayKvPoolTooSmall
        expr: >
          rate(assay_preemptions_total[5m]) > 0.1 * sum without (reason) (rate(assay_requests_finished_total[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps pausing requests; raise --kv-tokens or lower --lanes."

  - name: assay-gpus
    rules:
      # A lost GPU has no series, so this lasts for a day from its last reading.
      - alert: AssayGpuLost
        expr: >
          (last_over_time(assay_gpu_temperature_celsius[1d]) unless assay_gpu_temperature_celsius)
          and on (job, instance) assay_ready
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} no longer answers; see dmesg."

      # The power cap is left out: a GPU under full load is meant to meet it.
      - alert: AssayGpuThrottled
        expr: >
          max without (reason) (avg_over_time(assay_gpu_throttled{reason=~"hw_.*|sw_thermal_slowdown"}[5m])) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Heat or its power supply slows GPU {{ $labels.gpu }} of {{ $labels.instance }}."
