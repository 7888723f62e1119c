groups:
  - name: lockbroker
    rules:
      - alert: LockbrokerDown
        expr: up == 0 and on (job, instance) max_over_time(lockbroker_info[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: LockbrokerNotGranting
        expr: lockbroker_granting == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot grant locks; its /readyz says why."

      - alert: LockbrokerLosingHolds
        expr: increase(lockbroker_losses_total{cause=~"unreachable|gone"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lost holds ({{ $labels.cause }}); its log names the locks."

      - alert: LockbrokerDeadlock
        expr: increase(lockbroker_deadlocks_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Callers of {{ $labels.instance }} were in a deadlock; `lockctl deadlocks` and its log name them."

      - alert: LockbrokerQuietPeriod
        expr: increase(lockbroker_quiet_periods_total[10m]) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} paused granting because Redis restarted or failed over."

      - alert: LockbrokerAtALimit
        expr: increase(lockbroker_refusals_total{cause="limit"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused commands: a limit, or Redis's memory, is used up."

      - alert: LockbrokerLowOnMemory
        expr: lockbroker_memory_used_bytes > 0.9 * lockbroker_memory_budget_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses over 90% of its memory budget, past which it refuses new work."

      - alert: LockbrokerSlowRedis
        expr: histogram_quantile(0.99, rate(lockbroker_redis_latency_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} waits over 250 ms for one call to Redis in a hundred."

      # Leaders hold for days on purpose: leave their jobs out of this rule.
      - alert: LockbrokerLongHold
        expr: lockbroker_oldest_hold_seconds > 3600
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has a hold that is over an hour old."
