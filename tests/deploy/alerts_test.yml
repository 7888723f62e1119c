# For `promtool test rules`. Broker "sick" has every trouble, and broker "well" has none.
rule_files: [../../deploy/monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="locks",instance="sick"}', values: 1 0x20}
      - {series: 'up{job="locks",instance="well"}', values: 1x20}
      - {series: 'up{job="no-broker",instance="other"}', values: 0x20}
      - {series: 'lockbroker_info{job="locks",instance="sick"}', values: "1"}
      - {series: 'lockbroker_info{job="locks",instance="well"}', values: 1x20}
      - {series: 'lockbroker_granting{instance="sick"}', values: 0x20}
      - {series: 'lockbroker_granting{instance="well"}', values: 1x18 0 0}
      - {series: 'lockbroker_losses_total{instance="sick",cause="gone"}', values: 0+1x20}
      - {series: 'lockbroker_losses_total{instance="well",cause="max_hold"}', values: 0+1x20}
      - {series: 'lockbroker_deadlocks_total{instance="sick"}', values: 0x15 1x5}
      - {series: 'lockbroker_deadlocks_total{instance="well"}', values: 1x20}
      - {series: 'lockbroker_quiet_periods_total{instance="sick"}', values: 0+1x20}
      - {series: 'lockbroker_quiet_periods_total{instance="well"}', values: 1x20}
      - {series: 'lockbroker_refusals_total{instance="sick",cause="limit"}', values: 0+1x20}
      - {series: 'lockbroker_refusals_total{instance="well",cause="busy"}', values: 0+1x20}
      - {series: 'lockbroker_redis_latency_seconds_bucket{instance="sick",le="0.2"}', values: 0x20}
      - {series: 'lockbroker_redis_latency_seconds_bucket{instance="sick",le="0.8"}', values: 0+9x20}
      - {series: 'lockbroker_redis_latency_seconds_bucket{instance="sick",le="+Inf"}', values: 0+9x20}
      - {series: 'lockbroker_redis_latency_seconds_bucket{instance="well",le="0.2"}', values: 0+9x20}
      - {series: 'lockbroker_redis_latency_seconds_bucket{instance="well",le="+Inf"}', values: 0+9x20}
      - {series: 'lockbroker_oldest_hold_seconds{instance="sick"}', values: 3000+60x20}
      - {series: 'lockbroker_oldest_hold_seconds{instance="well"}', values: 0+60x20}
      - {series: 'lockbroker_memory_used_bytes{instance="sick"}', values: 95x20}
      - {series: 'lockbroker_memory_budget_bytes{instance="sick"}', values: 100x20}
      - {series: 'lockbroker_memory_used_bytes{instance="well"}', values: 50x18 95 95}
      - {series: 'lockbroker_memory_budget_bytes{instance="well"}', values: 100x20}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{instance="sick"}', value: 9}
