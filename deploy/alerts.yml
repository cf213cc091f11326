# Prometheus rules, for scrape jobs whose names start with `votary`.
groups:
  - name: votary-processes
    rules:
      - alert: VotaryDown
        expr: up{job=~"votary.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Read its log, and run `votary doctor`."
      - alert: VotaryNotReady
        expr: votary_ready == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /ready says why."
      - alert: VotaryLagging
        expr: sum by (instance) (votary_lag_records) > 100000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is far behind its input. Add workers, or processor time."
      - alert: VotarySlowCommits
        expr: histogram_quantile(0.99, rate(votary_commit_seconds_bucket[10m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits on {{ $labels.instance }} take over a second. Check its disk or broker."
      - alert: VotaryWorkerRestarting
        expr: increase(votary_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting itself. Its log has the cause."
      - alert: VotaryRejecting
        expr: max by (cause) (rate(votary_rejects_total{cause!="late"}[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Records are rejected as {{ $labels.cause }}. Run `votary tail reject`."
      - alert: VotaryRememberedIdsNearLimit
        expr: >
          votary_remembered_ids > 0.6 * votary_remembered_ids_limit
          or predict_linear(votary_remembered_ids[30m], 2 * 3600) > votary_remembered_ids_limit
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.instance }} nears its limit of closed ids, at which it refuses new tasks.
            Lower `remember_s`, or raise `remembered_ids` under [limits], with `votary policy set`.
      - alert: VotaryClockOff
        expr: abs(votary_clock_offset_seconds) > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} and its system clock disagree. Run `votary doctor`."

  - name: votary-domains
    rules:
      # Two standard errors over the target, so that a few unlucky audits wake nobody.
      - alert: VotaryErrorOverTarget
        expr: >
          votary_audited_error > votary_audited_target + 2 * sqrt(
            votary_audited_target * (1 - votary_audited_target) / votary_audited_decisions)
          and votary_audited_decisions >= 50
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Audits of {{ $labels.domain }} find more errors than `max_error` allows."
      - alert: VotaryStoppedDeciding
        expr: votary_certified == 0 and max_over_time(votary_certified[1d]) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.domain }} has stopped deciding, and needs reviews answered."
      - alert: VotaryBudgetWithholding
        expr: votary_budget_withheld > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            To hold its {{ $labels.limit }}, {{ $labels.domain }} sends a further
            {{ $value | humanizePercentage }} of its tasks to review. `votary doctor` says why.
      - alert: VotaryDecisionsUnchecked
        expr: >
          votary_budget_unchecked{limit="max_error"} == 1
          and on (domain) (
            increase(votary_outcomes_total{type="decision"}[1d])
            or increase(votary_field_outcomes_total{type="decision"}[1d])) > 1000
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Nobody answers the audits of {{ $labels.domain }}, so nothing checks it."
      - alert: VotaryModelDrifted
        expr: votary_model_drifted == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has drifted in {{ $labels.domain }}. Check what changed."
      - alert: VotaryCalibrationExpiring
        expr: >
          votary_calibration_age_seconds / ignoring (model) group_left votary_stale_after_seconds
          > 0.75
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} is going stale in {{ $labels.domain }}, and needs labels."
      - alert: VotaryWebhookBehind
        expr: votary_webhook_delay_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The webhook {{ $labels.webhook }} has undelivered events. Run `votary doctor`."
      - alert: VotaryReviewsWaiting
        expr: votary_queue_oldest_age_seconds > 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A case in {{ $labels.domain }} has waited over a day for a person."
