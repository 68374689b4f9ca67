# Sample alert rules for Later. Adjust the thresholds to your latency requirements.
#
# Every process on a store reports the same gauges, so rules take their maximum.
# Give each store its own Prometheus job.
groups:
  - name: later
    rules:
      - alert: LaterQueueStuck
        expr: max by (job, queue) (later_oldest_job_age_seconds unless later_paused == 1) > 900
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "A job of {{ $labels.queue }} has waited {{ $value | humanizeDuration }}. Run: later why {{ $labels.queue }}"

      - alert: LaterTargetDown
        expr: max by (job, queue) (later_targets_down) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Targets of {{ $labels.queue }} are down, and their jobs are held. Run: later why {{ $labels.queue }}"

      # The window bridges the gap between an attempt's timeout and the next attempt.
      - alert: LaterTargetHanging
        expr: max by (job, queue) (max_over_time(later_targets_hanging[2m])) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Targets of {{ $labels.queue }} do not answer. Run: later why {{ $labels.queue }}"

      # Plain errors never start an outage, so LaterTargetDown does not cover a receiver
      # that answers 500. The second condition is for an ordered queue, where only one job fails.
      - alert: LaterJobsFailing
        expr: >
          max by (job, queue) (later_failing_jobs) >= 5
          or (max by (job, queue) (later_failing_jobs) > 0
          unless sum by (job, queue) (increase(later_attempts_total{outcome="succeeded"}[5m])) > 0)
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Jobs of {{ $labels.queue }} keep failing. To see their errors, run: later why {{ $labels.queue }}"

      - alert: LaterQueueUnhandled
        expr: max by (job, queue) (later_pending_jobs) > 0 and max by (job, queue) (later_handled) == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.queue }} has jobs, and no process handles it."

      - alert: LaterQueueLeftPaused
        expr: max by (job, queue) (later_paused) == 1
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.queue }} is still paused. Run: later resume {{ $labels.queue }}"

      - alert: LaterQueueNearlyFull
        expr: >
          max by (job, queue) (later_pending_jobs / (later_capacity_jobs > 0)) > 0.8
          or max by (job, queue) (later_stored_bytes / (later_capacity_bytes > 0)) > 0.8
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.queue }} is {{ $value | humanizePercentage }} full, and will refuse pushes. Run: later why {{ $labels.queue }}"

      - alert: LaterPushesRefused
        expr: sum by (job, queue, reason) (increase(later_pushes_refused_total{reason=~"full|store"}[5m])) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.queue }} refuses pushes ({{ $labels.reason }}), so new work is not being stored."

      - alert: LaterJobsDied
        expr: sum by (job, queue) (increase(later_jobs_ended_total{state=~"dead|expired"}[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "Jobs of {{ $labels.queue }} have died or expired, and are kept. Run: later why {{ $labels.queue }}"

      - alert: LaterStoreDown
        expr: later_store_up == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot read its store, so the other alerts are blind."

      - alert: LaterConfigStale
        expr: later_config_stale == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} does not run what its config file says. Its log has the reason."
