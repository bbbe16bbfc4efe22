# For promtool test rules. Each series has a sample a minute; replica a leads, and b stands by.
rule_files: [../alerts.yaml]
tests:
  - name: a standby is no fault, but two are
    interval: 1m
    input_series:
      - {series: 'runnerkit_manager_mode{manager="m", instance="a", mode="active"}', values: 1x9 0x20}
      - {series: 'runnerkit_manager_mode{manager="m", instance="a", mode="draining"}', values: 0x9 1x9 0x10}
      - {series: 'runnerkit_manager_mode{manager="m", instance="b", mode="active"}', values: 0x30}
      - {series: 'runnerkit_manager_mode{manager="m", instance="b", mode="standby"}', values: 1x30}
    promql_expr_test:
      - {eval_time: 9m, expr: &firing 'count by (alertname, pool, cause) (ALERTS{alertstate="firing"})'}
      - {eval_time: 19m, expr: *firing}
      - {eval_time: 26m, expr: *firing, exp_samples: [{labels: '{alertname="RunnerkitNoLeader"}', value: 1}]}

  - name: a pool's alert carries its cause, if it has one
    interval: 1m
    input_series:
      - {series: 'runnerkit_pool_health{manager="m", instance="a", pool="p", health="failing"}', values: 1x19 0x10}
      - {series: 'runnerkit_pool_health{manager="m", instance="b", pool="p", health="failing"}', values: 0x30}
      - {series: 'runnerkit_pool_problem{manager="m", instance="a", pool="p", cause="unauthorized"}', values: 1x19 stale}
      - {series: 'runnerkit_pool_health{manager="m", instance="a", pool="q", health="degraded"}', values: 1x19 0x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: RunnerkitPoolFailing
        exp_alerts:
          - exp_labels: {manager: m, pool: p, cause: unauthorized, severity: critical}
            exp_annotations:
              summary: Pool p has a fault (unauthorized) and no working runner.
              description: The pool's status gives the cause and the next step.
      - eval_time: 16m
        alertname: RunnerkitPoolDegraded
        exp_alerts:
          - exp_labels: {manager: m, pool: q, severity: warning}
            exp_annotations:
              summary: Pool q has a fault, but may still serve jobs.
              description: The pool's status gives the cause and the next step.
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - {eval_time: 21m, expr: *firing}

  - name: a cause that comes and goes holds no alert back
    interval: 1m
    input_series:
      - {series: 'runnerkit_pool_health{manager="m", pool="p", health="failing"}', values: 1x20}
      - {series: 'runnerkit_pool_health{manager="m", pool="q", health="degraded"}', values: 1x20}
      - {series: 'runnerkit_pool_problem{manager="m", pool="p", cause="unavailable"}', values: &flapping 1x2 stale _x2 1x2 stale _x2 1x2 stale}
      - {series: 'runnerkit_pool_problem{manager="m", pool="q", cause="unavailable"}', values: *flapping}
    promql_expr_test:
      - eval_time: 16m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RunnerkitPoolFailing", pool="p", cause="unavailable"}', value: 1}
          - {labels: '{alertname="RunnerkitPoolDegraded", pool="q", cause="unavailable"}', value: 1}

  - name: jobs wait for a pool that is stuck, one whose runners drain, and one whose jobs are brief
    interval: 1m
    input_series:
      - {series: 'runnerkit_jobs_waiting{manager="m", pool="stuck"}', values: 3x40}
      - {series: 'runnerkit_runners{manager="m", pool="stuck", state="busy"}', values: 0x40}
      - {series: 'runnerkit_jobs_total{manager="m", pool="stuck", result="succeeded"}', values: 7x40}
      - {series: 'runnerkit_pool_max_runners{manager="m", pool="stuck"}', values: 2x40}
      - {series: 'runnerkit_jobs_waiting{manager="m", pool="full"}', values: 3x40}
      - {series: 'runnerkit_runners{manager="m", pool="full", state="busy"}', values: 0x40}
      - {series: 'runnerkit_runners{manager="m", pool="full", state="draining"}', values: 2x40}
      - {series: 'runnerkit_jobs_total{manager="m", pool="full", result="succeeded"}', values: 7x40}
      - {series: 'runnerkit_pool_max_runners{manager="m", instance="a", pool="full"}', values: 2x40}
      - {series: 'runnerkit_pool_max_runners{manager="m", instance="b", pool="full"}', values: 2x40}
      - {series: 'runnerkit_jobs_waiting{manager="m", pool="brief"}', values: 3x40}
      - {series: 'runnerkit_runners{manager="m", pool="brief", state="busy"}', values: 0x40}
      - {series: 'runnerkit_jobs_total{manager="m", pool="brief", result="succeeded"}', values: 0+1x40}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing}
      - eval_time: 31m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RunnerkitJobsStuck", pool="stuck"}', value: 1}
          - {labels: '{alertname="RunnerkitPoolFull", pool="full"}', value: 1}

  - name: two jobs in ten wait long in one pool, and none in another
    interval: 1m
    input_series:
      - {series: 'runnerkit_job_wait_seconds_bucket{manager="m", pool="slow", le="300"}', values: 0+8x20}
      - {series: 'runnerkit_job_wait_seconds_bucket{manager="m", pool="slow", le="600"}', values: 0+10x20}
      - {series: 'runnerkit_job_wait_seconds_bucket{manager="m", pool="slow", le="+Inf"}', values: 0+10x20}
      - {series: 'runnerkit_job_wait_seconds_bucket{manager="m", pool="quiet", le="300"}', values: 5x20}
      - {series: 'runnerkit_job_wait_seconds_bucket{manager="m", pool="quiet", le="+Inf"}', values: 9x20}
    promql_expr_test:
      - {eval_time: 17m, expr: *firing, exp_samples: [{labels: '{alertname="RunnerkitLongWaits", pool="slow"}', value: 1}]}

  - name: three runners fail, but aborts do not count
    interval: 1m
    input_series:
      - {series: 'runnerkit_runner_failures_total{manager="m", pool="p", cause="exited"}', values: 0x15 1 2 3x30}
      - {series: 'runnerkit_runner_failures_total{manager="m", pool="p", cause="aborted"}', values: 0+1x45}
      - {series: 'runnerkit_runner_failures_total{manager="m", pool="q", cause="exited"}', values: 0x15 1 2x30}
    promql_expr_test:
      - {eval_time: 20m, expr: *firing, exp_samples: [{labels: '{alertname="RunnerkitRunnersFailing", pool="p", cause="exited"}', value: 1}]}
      - {eval_time: 40m, expr: *firing}

  - name: a rate limit is low until it is refilled
    interval: 1m
    input_series:
      - {series: 'runnerkit_api_rate_limit_calls{manager="m", client="c", limit="core"}', values: 5000x20}
      - {series: 'runnerkit_api_rate_limit_remaining_calls{manager="m", client="c", limit="core"}', values: 400x20}
      - {series: 'runnerkit_api_rate_limit_reset_timestamp_seconds{manager="m", client="c", limit="core"}', values: 600x20}
    promql_expr_test:
      - {eval_time: 6m, expr: *firing, exp_samples: [{labels: '{alertname="RunnerkitRateLimitLow"}', value: 1}]}
      - {eval_time: 11m, expr: *firing}

  - name: the daemon's own faults
    interval: 1m
    input_series:
      - {series: runnerd_reload_failed, values: 1x61}
      - {series: runnerd_leftover_pools, values: 2x61}
      - {series: runnerd_history_failing, values: 1x61}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 61m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RunnerdReloadRefused"}', value: 1}
          - {labels: '{alertname="RunnerdLeftovers"}', value: 1}
          - {labels: '{alertname="RunnerdHistoryFailing"}', value: 1}
