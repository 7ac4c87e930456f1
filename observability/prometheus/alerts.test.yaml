# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]

tests:
  - name: the targets go away
    interval: 1m
    input_series:
      - { series: 'up{job="paddock", instance="api"}', values: 1x5 stale }
    alert_rule_test:
      - { eval_time: 9m, alertname: PaddockAbsent }
      - eval_time: 12m
        alertname: PaddockAbsent
        exp_alerts:
          - exp_labels: { severity: critical, job: paddock }
            exp_annotations:
              summary: "Prometheus knows no target of Paddock. See `paddock status`."

  - name: a restart is no outage
    interval: 1m
    input_series:
      - { series: 'up{job="paddock", instance="api"}', values: 1 0 1x10 }
      - { series: 'up{job="paddock", instance="scheduler"}', values: 1x3 0x10 }
      - { series: 'paddock_ready{instance="node-1"}', values: 1x3 0x10 }
    alert_rule_test:
      - { eval_time: 3m, alertname: PaddockServiceDown }
      - eval_time: 7m
        alertname: PaddockServiceDown
        exp_alerts:
          - exp_labels: { severity: critical, instance: scheduler }
            exp_annotations:
              summary: "scheduler is down or not ready. See its log."
          - exp_labels: { severity: critical, instance: node-1 }
            exp_annotations:
              summary: "node-1 is down or not ready. See its log."

  - name: one slow scrape, and a lost database
    interval: 1m
    input_series:
      - { series: 'paddock_metric_read_failures_total{instance="store", metric="a"}', values: 0 1x20 }
      - { series: 'paddock_metric_read_failures_total{instance="scheduler", metric="a"}', values: 0+4x20 }
    alert_rule_test:
      - { eval_time: 4m, alertname: PaddockStateUnreadable }
      - eval_time: 8m
        alertname: PaddockStateUnreadable
        exp_alerts:
          - exp_labels: { severity: critical, instance: scheduler }
            exp_annotations:
              summary: "scheduler gets no answer from Postgres or NATS, so other alerts cannot fire."

  - name: a burst, and a relay that hangs
    interval: 1m
    input_series:
      - { series: 'paddock_relay_lag_events{relay="records"}', values: 900x5 0 900x10 }
      - { series: 'paddock_relay_lag_events{relay="events"}', values: 1x20 }
    alert_rule_test:
      - { eval_time: 9m, alertname: PaddockRelayBehind }
      - eval_time: 11m
        alertname: PaddockRelayBehind
        exp_alerts:
          - exp_labels: { severity: critical, relay: events }
            exp_annotations:
              summary: "The relay of events has not caught up for 10 minutes. See the scheduler's log."

  - name: a subscriber falls behind
    interval: 1m
    input_series:
      - { series: 'paddock_consumer_lag_events{consumer="audit"}', values: 50x30 }
      - { series: 'paddock_consumer_lag_events{consumer="billing"}', values: 0+500x30 }
    alert_rule_test:
      - { eval_time: 10m, alertname: PaddockConsumerBehind }
      - eval_time: 15m
        alertname: PaddockConsumerBehind
        exp_alerts:
          - exp_labels: { severity: warning, consumer: billing }
            exp_annotations:
              summary: "billing has over 1,000 events to handle."

  - name: one failed export, and a dead collector
    interval: 1m
    input_series:
      - { series: 'paddock_trace_export_failures_total{instance="scheduler"}', values: 0 1x30 }
      - { series: 'paddock_trace_export_failures_total{instance="api"}', values: 0+1x30 }
    alert_rule_test:
      - { eval_time: 10m, alertname: PaddockTracesLost }
      - eval_time: 20m
        alertname: PaddockTracesLost
        exp_alerts:
          - exp_labels: { severity: warning, instance: api }
            exp_annotations:
              summary: "The collector does not take the spans of api. Sandboxes are not affected."

  - name: only Paddock's own failures count
    interval: 1m
    input_series:
      - { series: 'paddock_operations_total{operation="create", code="ok"}', values: 0+10x30 }
      - { series: 'paddock_operations_total{operation="create", code="quota_exceeded"}', values: 0+10x30 }
      - { series: 'paddock_operations_total{operation="wake", code="ok"}', values: 0+10x30 }
      - { series: 'paddock_operations_total{operation="wake", code="store_unavailable"}', values: 0x10 0+5x20 }
    alert_rule_test:
      - { eval_time: 10m, alertname: PaddockOperationsFailing }
      - eval_time: 25m
        alertname: PaddockOperationsFailing
        exp_alerts:
          - exp_labels: { severity: critical, operation: wake }
            exp_annotations:
              summary: "Over 5% of wake operations fail. The lifecycle dashboard has their codes."

  - name: a build may be long
    interval: 1m
    input_series:
      - { series: 'paddock_oldest_operation_seconds{operation="build"}', values: 0+60x30 }
      - { series: 'paddock_oldest_operation_seconds{operation="fork"}', values: 0+60x30 }
    alert_rule_test:
      - { eval_time: 14m, alertname: PaddockOperationStuck }
      - eval_time: 18m
        alertname: PaddockOperationStuck
        exp_alerts:
          - exp_labels: { severity: warning, operation: fork }
            exp_annotations:
              summary: "A fork operation is over 15 minutes old."

  - name: much traffic is no flood of denials
    interval: 1m
    input_series:
      - { series: 'paddock_egress_decisions_total{tenant="busy", result="allowed"}', values: 0+6000x30 }
      - { series: 'paddock_egress_decisions_total{tenant="busy", result="denied"}', values: 0+60x30 }
      - { series: 'paddock_egress_decisions_total{tenant="acme", result="denied"}', values: 0+1200x30 }
    alert_rule_test:
      - { eval_time: 8m, alertname: PaddockDenialFlood }
      - eval_time: 20m
        alertname: PaddockDenialFlood
        exp_alerts:
          - exp_labels: { severity: warning, tenant: acme }
            exp_annotations:
              summary: "Sandboxes of acme are denied over 10 times a second. See `paddock events`."

  - name: two schedulers give one alert, and a drain none
    interval: 1m
    input_series:
      - { series: 'paddock_node_state{instance="a", node="n1", state="lost"}', values: 0x3 1x10 }
      - { series: 'paddock_node_state{instance="b", node="n1", state="lost"}', values: 0x3 1x10 }
      - { series: 'paddock_node_state{instance="a", node="n2", state="draining"}', values: 1x14 }
    alert_rule_test:
      - { eval_time: 3m, alertname: PaddockNodeOut }
      - eval_time: 6m
        alertname: PaddockNodeOut
        exp_alerts:
          - exp_labels: { severity: critical, node: n1, state: lost }
            exp_annotations:
              summary: "n1 is lost. See `paddock node ls`."

  - name: a disk fills
    interval: 1m
    input_series:
      - { series: 'paddock_node_free_disk_bytes{node="n1"}', values: 9000000000x5 1000000000x10 }
      - { series: 'paddock_node_free_disk_bytes{node="n2"}', values: 9000000000x16 }
    alert_rule_test:
      - { eval_time: 9m, alertname: PaddockNodeDiskLow }
      - eval_time: 12m
        alertname: PaddockNodeDiskLow
        exp_alerts:
          - exp_labels: { severity: warning, node: n1 }
            exp_annotations:
              summary: "n1 has less than 2 GiB for disks and snapshots."

  - name: a draining node's room does not count
    interval: 1m
    input_series:
      - { series: 'paddock_node_state{node="n1", state="ready"}', values: 1x30 }
      - { series: 'paddock_node_state{node="n2", state="ready"}', values: 1x11 0x20 }
      - { series: 'paddock_node_used_cpus{node="n1"}', values: 1x30 }
      - { series: 'paddock_node_capacity_cpus{node="n1"}', values: 8x30 }
      - { series: 'paddock_node_used_memory_bytes{node="n1"}', values: 95x30 }
      - { series: 'paddock_node_used_memory_bytes{node="n2"}', values: 0x30 }
      - { series: 'paddock_node_capacity_memory_bytes{node="n1"}', values: 100x30 }
      - { series: 'paddock_node_capacity_memory_bytes{node="n2"}', values: 100x30 }
    alert_rule_test:
      - { eval_time: 11m, alertname: PaddockFleetFull }
      - eval_time: 23m
        alertname: PaddockFleetFull
        exp_alerts:
          - exp_labels: { severity: warning, resource: memory }
            exp_annotations:
              summary: "Sandboxes hold over 90% of the ready nodes' memory. Add a node."

  - name: a pool of none is not empty
    interval: 1m
    input_series:
      - { series: 'paddock_pool_wanted{node="n1", pool="off"}', values: 0x30 }
      - { series: 'paddock_pool_ready{node="n1", pool="off"}', values: 0x30 }
      - { series: 'paddock_pool_wanted{node="n1", pool="base"}', values: 2x30 }
      - { series: 'paddock_pool_ready{node="n1", pool="base"}', values: 2x3 0x30 }
    alert_rule_test:
      - { eval_time: 15m, alertname: PaddockPoolEmpty }
      - eval_time: 20m
        alertname: PaddockPoolEmpty
        exp_alerts:
          - exp_labels: { severity: warning, pool: base }
            exp_annotations:
              summary: "No VM waits in the pool base, so creates are slower."
