rule_files: [../alerts.yml]
tests:
  - name: a long wait pages once for two processes, unless the queue is paused
    interval: 1m
    input_series:
      - {series: 'later_oldest_job_age_seconds{queue="laps",instance="a"}', values: 0+60x70}
      - {series: 'later_oldest_job_age_seconds{queue="laps",instance="b"}', values: 0+60x70}
      - {series: 'later_oldest_job_age_seconds{queue="mail",instance="a"}', values: 0+60x70}
      - {series: 'later_paused{queue="laps",instance="a"}', values: 0x70}
      - {series: 'later_paused{queue="mail",instance="a"}', values: 1x70}
    alert_rule_test:
      - {eval_time: 20m, alertname: LaterQueueStuck}
      - eval_time: 21m
        alertname: LaterQueueStuck
        exp_alerts:
          - exp_labels: {queue: laps, severity: page}
            exp_annotations: {summary: "A job of laps has waited 21m 0s. Run: later why laps"}
      - {eval_time: 59m, alertname: LaterQueueLeftPaused}
      - eval_time: 60m
        alertname: LaterQueueLeftPaused
        exp_alerts:
          - exp_labels: {queue: mail, severity: ticket}
            exp_annotations: {summary: "mail is still paused. Run: later resume mail"}

  - name: a short outage is no alert, and a long one is
    interval: 1m
    input_series:
      - {series: 'later_targets_down{queue="blip"}', values: 1x5 0x10}
      - {series: 'later_targets_down{queue="laps"}', values: 1x15}
    alert_rule_test:
      - eval_time: 10m
        alertname: LaterTargetDown
        exp_alerts:
          - exp_labels: {queue: laps, severity: ticket}
            exp_annotations: {summary: "Targets of laps are down, and their jobs are held. Run: later why laps"}

  - name: a target that keeps hanging fires despite gaps, and is not reported as down
    interval: 1m
    input_series:
      - {series: 'later_targets_hanging{queue="brief"}', values: 1x3 0x12}
      - {series: 'later_targets_hanging{queue="hooks"}', values: 1x4 0 1x10}
      - {series: 'later_targets_down{queue="hooks"}', values: 0x15}
    alert_rule_test:
      - {eval_time: 10m, alertname: LaterTargetDown}
      - eval_time: 10m
        alertname: LaterTargetHanging
        exp_alerts:
          - exp_labels: {queue: hooks, severity: ticket}
            exp_annotations: {summary: "Targets of hooks do not answer. Run: later why hooks"}

  - name: many failing jobs fire, and so does one if no job succeeds
    interval: 1m
    input_series:
      - {series: 'later_failing_jobs{queue="many"}', values: 500x15}
      - {series: 'later_attempts_total{queue="many",outcome="succeeded"}', values: 0+100x15}
      - {series: 'later_failing_jobs{queue="ordered"}', values: 1x15}
      - {series: 'later_attempts_total{queue="ordered",outcome="succeeded"}', values: 7x15}
      - {series: 'later_failing_jobs{queue="few"}', values: 2x15}
      - {series: 'later_attempts_total{queue="few",outcome="succeeded"}', values: 0+100x15}
      - {series: 'later_failing_jobs{queue="brief"}', values: 500x5 0x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: LaterJobsFailing}
      - eval_time: 12m
        alertname: LaterJobsFailing
        exp_alerts:
          - exp_labels: {queue: many, severity: ticket}
            exp_annotations: {summary: "Jobs of many keep failing. To see their errors, run: later why many"}
          - exp_labels: {queue: ordered, severity: ticket}
            exp_annotations: {summary: "Jobs of ordered keep failing. To see their errors, run: later why ordered"}

  - name: a queue without a handler matters only if it has jobs
    interval: 1m
    input_series:
      - {series: 'later_pending_jobs{queue="left"}', values: 3x10}
      - {series: 'later_handled{queue="left"}', values: 0x10}
      - {series: 'later_pending_jobs{queue="empty"}', values: 0x10}
      - {series: 'later_handled{queue="empty"}', values: 0x10}
      - {series: 'later_pending_jobs{queue="busy"}', values: 3x10}
      - {series: 'later_handled{queue="busy"}', values: 1x10}
    alert_rule_test:
      - eval_time: 5m
        alertname: LaterQueueUnhandled
        exp_alerts:
          - exp_labels: {queue: left, severity: page}
            exp_annotations: {summary: "left has jobs, and no process handles it."}

  - name: either capacity can run out, and an unknown one cannot
    interval: 1m
    input_series:
      - {series: 'later_pending_jobs{queue="many"}', values: 90x10}
      - {series: 'later_capacity_jobs{queue="many"}', values: 100x10}
      - {series: 'later_stored_bytes{queue="large"}', values: 85x10}
      - {series: 'later_capacity_bytes{queue="large"}', values: 100x10}
      - {series: 'later_pending_jobs{queue="roomy"}', values: 80x10}
      - {series: 'later_capacity_jobs{queue="roomy"}', values: 100x10}
      - {series: 'later_pending_jobs{queue="unknown"}', values: 90x10}
      - {series: 'later_capacity_jobs{queue="unknown"}', values: 0x10}
    alert_rule_test:
      - eval_time: 5m
        alertname: LaterQueueNearlyFull
        exp_alerts:
          - exp_labels: {queue: many, severity: page}
            exp_annotations: {summary: "many is 90% full, and will refuse pushes. Run: later why many"}
          - exp_labels: {queue: large, severity: page}
            exp_annotations: {summary: "large is 85% full, and will refuse pushes. Run: later why large"}

  - name: one refusal or death is enough, but not a client's mistake or a skip
    interval: 1m
    input_series:
      - {series: 'later_pushes_refused_total{queue="laps",reason="full"}', values: 0x2 1x30}
      - {series: 'later_pushes_refused_total{queue="laps",reason="invalid"}', values: 0+1x30}
      - {series: 'later_jobs_ended_total{queue="laps",state="dead"}', values: 0x2 1x30}
      - {series: 'later_jobs_ended_total{queue="mail",state="skipped"}', values: 0+1x30}
    alert_rule_test:
      - eval_time: 4m
        alertname: LaterPushesRefused
        exp_alerts:
          - exp_labels: {queue: laps, reason: full, severity: page}
            exp_annotations: {summary: "laps refuses pushes (full), so new work is not being stored."}
      - eval_time: 4m
        alertname: LaterJobsDied
        exp_alerts:
          - exp_labels: {queue: laps, severity: ticket}
            exp_annotations: {summary: "Jobs of laps have died or expired, and are kept. Run: later why laps"}
      - {eval_time: 20m, alertname: LaterPushesRefused}
      - {eval_time: 20m, alertname: LaterJobsDied}

  - name: a process says when it is blind or out of date
    interval: 1m
    input_series:
      - {series: 'later_store_up{instance="a"}', values: 0x10}
      - {series: 'later_store_up{instance="b"}', values: 1x10}
      - {series: 'later_config_stale{instance="a"}', values: 0x10}
      - {series: 'later_config_stale{instance="b"}', values: 1x10}
    alert_rule_test:
      - eval_time: 5m
        alertname: LaterStoreDown
        exp_alerts:
          - exp_labels: {instance: a, severity: page}
            exp_annotations: {summary: "a cannot read its store, so the other alerts are blind."}
      - eval_time: 5m
        alertname: LaterConfigStale
        exp_alerts:
          - exp_labels: {instance: b, severity: ticket}
            exp_annotations: {summary: "b does not run what its config file says. Its log has the reason."}
