# Alert rules for Prometheus. docs/deployment.md says how to scrape the site.
# Every web process gives the same gauges, so each rule takes them together.
groups:
  - name: secondlook
    rules:
      - alert: SecondlookDown
        expr: max(up{job="secondlook"}) == 0
        for: 2m
        annotations:
          summary: No web process answers, or the database is down.
      - alert: SecondlookNoWorker
        expr: max by (task) (secondlook_workers) == 0
        for: 2m
        annotations:
          summary: No worker is running for the task {{ $labels.task }}.
      - alert: SecondlookTextsWait
        expr: max by (task) (secondlook_oldest_unscored_seconds) > 300
        annotations:
          summary: A text of the task {{ $labels.task }} has waited five minutes for a model.
      - alert: SecondlookBacklogNearlyFull
        expr: max by (task) (secondlook_unscored_texts / secondlook_unscored_limit) > 0.8
        for: 5m
        annotations:
          summary: The task {{ $labels.task }} will soon refuse posts.
      - alert: SecondlookTooSlowForCoral
        expr: |
          histogram_quantile(0.99, sum by (le) (
            rate(secondlook_request_seconds_bucket{route="/v1alpha1/comments:analyze"}[10m])
          )) > 0.8
        for: 10m
        annotations:
          summary: Over 1% of comments take longer than Coral waits, and are published unjudged.
      - alert: SecondlookRequestsFail
        expr: |
          sum(rate(secondlook_request_seconds_count{status=~"5..|429"}[10m]))
            / sum(rate(secondlook_request_seconds_count[10m])) > 0.01
        for: 10m
        annotations:
          summary: Over 1% of API requests fail.
      - alert: SecondlookLimitNotProven
        expr: max by (task, limit, label) (secondlook_bound_ratio / secondlook_limit_ratio) > 1
        for: 1d
        annotations:
          summary: A limit of the task {{ $labels.task }} is not proven. See the dashboard.
      - alert: SecondlookPeopleSeeMore
        expr: |
          max by (task) (secondlook_no_person_ratio)
            < 0.9 * max by (task) (secondlook_no_person_ratio offset 7d)
        for: 1h
        annotations:
          summary: In the task {{ $labels.task }}, the share that needs no person is falling.
      - alert: SecondlookWebhookFailing
        expr: max by (webhook, host) (secondlook_webhook_failing) == 1
        for: 15m
        annotations:
          summary: The webhook to {{ $labels.host }} is failing.
      - alert: SecondlookProblem
        expr: max(secondlook_problems) > 0
        for: 15m
        annotations:
          summary: The dashboard and /api/v1/health name a problem.
