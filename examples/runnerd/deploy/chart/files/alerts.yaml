# Prometheus alert rules for runnerkit. List this file under rule_files.
# The rules for pools add up the replicas of a manager.
groups:
  - name: runnerkit
    rules:
      - alert: RunnerkitNoLeader
        expr: max by (manager) (runnerkit_manager_mode{mode=~"active|draining"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of manager {{ $labels.manager }} has the lead, so no runner starts.
          description: The manager's status says why the election fails.

      # A cause counts for longer than the alert waits, or one that comes and goes would restart that wait for ever.
      - alert: RunnerkitPoolFailing
        expr: |
          (max by (manager, pool, cause) (max_over_time(runnerkit_pool_problem[10m])) == 1
            and on (manager, pool) runnerkit_pool_health{health="failing"} == 1)
          or on (manager, pool) max by (manager, pool) (runnerkit_pool_health{health="failing"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Pool {{ $labels.pool }} has a fault{{ with $labels.cause }} ({{ . }}){{ end }} and no working runner.
          description: The pool's status gives the cause and the next step.

      - alert: RunnerkitPoolDegraded
        expr: |
          (max by (manager, pool, cause) (max_over_time(runnerkit_pool_problem[20m])) == 1
            and on (manager, pool) runnerkit_pool_health{health="degraded"} == 1)
          or on (manager, pool) max by (manager, pool) (runnerkit_pool_health{health="degraded"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} has a fault{{ with $labels.cause }} ({{ . }}){{ end }}, but may still serve jobs.
          description: The pool's status gives the cause and the next step.

      - alert: RunnerkitJobsStuck
        expr: |
          sum by (manager, pool) (runnerkit_jobs_waiting) > 0
          and sum by (manager, pool) (runnerkit_runners{state=~"busy|draining"}) == 0
          and sum by (manager, pool) (increase(runnerkit_jobs_total[5m])) == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Jobs wait for pool {{ $labels.pool }}, and none runs.
          description: The pool's status says what holds it back.

      - alert: RunnerkitPoolFull
        expr: |
          sum by (manager, pool) (runnerkit_jobs_waiting) > 0
          and sum by (manager, pool) (runnerkit_runners{state=~"busy|draining"}) >= max by (manager, pool) (runnerkit_pool_max_runners)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Jobs wait because pool {{ $labels.pool }} is at its maximum.
          description: Raise the pool's maximum, or accept the wait.

      - alert: RunnerkitLongWaits
        expr: histogram_quantile(0.9, sum by (manager, pool, le) (rate(runnerkit_job_wait_seconds_bucket[30m]))) > 300
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One job in ten waits over five minutes for pool {{ $labels.pool }}.
          description: If runners are slow to start, keep spares. If the pool is full, raise its maximum.

      - alert: RunnerkitRunnersFailing
        expr: sum by (manager, pool, cause) (increase(runnerkit_runner_failures_total{cause!="aborted"}[15m])) >= 3
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Runners of pool {{ $labels.pool }} keep failing with {{ $labels.cause }}.
          description: The pool's latest failures hold the evidence, and docs/troubleshooting.md explains each cause.

      - alert: RunnerkitRateLimitLow
        expr: |
          runnerkit_api_rate_limit_remaining_calls / runnerkit_api_rate_limit_calls < 0.1
          unless runnerkit_api_rate_limit_reset_timestamp_seconds < time()
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Client {{ $labels.client }} has under a tenth of its rate limit {{ $labels.limit }} left.
          description: Use a credential with a higher limit, or one that nothing else shares.

      # The rest are for runnerd.
      - alert: RunnerdReloadRefused
        expr: runnerd_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: runnerd has refused its config file, and runs on an earlier one.
          description: runnerd status lists the mistakes.

      - alert: RunnerdLeftovers
        expr: runnerd_leftover_pools > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A pool that was dropped or moved has left runners behind.
          description: runnerd status names them, and the command that clears them.

      - alert: RunnerdHistoryFailing
        expr: runnerd_history_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: runnerd cannot record its jobs, though they still run.
          description: runnerd status gives the error. The records wait in memory, and a restart loses them.
