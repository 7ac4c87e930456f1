# Every replica of the scheduler reports the same fleet, so the rules on it take the maximum.
groups:
  - name: paddock-services
    rules:
      - alert: PaddockAbsent
        expr: absent(up{job="paddock"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Prometheus knows no target of Paddock. See `paddock status`.

      - alert: PaddockServiceDown
        expr: max by (instance) (up{job="paddock"} == 0 or paddock_ready == 0)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is down or not ready. See its log."

      - alert: PaddockStateUnreadable
        expr: sum by (instance) (increase(paddock_metric_read_failures_total[2m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} gets no answer from Postgres or NATS, so other alerts cannot fire."

      - alert: PaddockRelayBehind
        expr: max by (relay) (paddock_relay_lag_events) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: The relay of {{ $labels.relay }} has not caught up for 10 minutes. See the scheduler's log.

      - alert: PaddockConsumerBehind
        expr: max by (consumer) (paddock_consumer_lag_events) > 1000
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.consumer }} has over 1,000 events to handle."

      - alert: PaddockTracesLost
        expr: sum by (instance) (increase(paddock_trace_export_failures_total[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The collector does not take the spans of {{ $labels.instance }}. Sandboxes are not affected.

  - name: paddock-operations
    rules:
      # The codes that are Paddock's or a machine's fault, and not a client's.
      - alert: PaddockOperationsFailing
        expr: >-
          sum by (operation) (increase(paddock_operations_total{code=~"internal|unavailable|deadline_exceeded|vmm_failed|node_lost|no_capacity|disk_full|store_unavailable|snapshot_damaged"}[15m]))
          / sum by (operation) (increase(paddock_operations_total[15m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Over 5% of {{ $labels.operation }} operations fail. The lifecycle dashboard has their codes.

      - alert: PaddockOperationStuck
        expr: max by (operation) (paddock_oldest_operation_seconds{operation!~"build|drain"}) > 900
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: A {{ $labels.operation }} operation is over 15 minutes old.

      - alert: PaddockDenialFlood
        expr: sum by (tenant) (rate(paddock_egress_decisions_total{result="denied"}[5m])) > 10
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Sandboxes of {{ $labels.tenant }} are denied over 10 times a second. See `paddock events`.

  - name: paddock-fleet
    rules:
      - alert: PaddockNodeOut
        expr: max by (node, state) (paddock_node_state{state=~"lost|unfit|full"}) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.node }} is {{ $labels.state }}. See `paddock node ls`."

      - alert: PaddockNodeDiskLow
        expr: min by (node) (paddock_node_free_disk_bytes) < 2 * 2^30
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} has less than 2 GiB for disks and snapshots."

      - alert: PaddockFleetFull
        expr: >-
          label_replace(
            sum(max by (node) (paddock_node_used_cpus) and on (node) paddock_node_state{state="ready"} == 1)
            / sum(max by (node) (paddock_node_capacity_cpus) and on (node) paddock_node_state{state="ready"} == 1),
            "resource", "vCPUs", "", "") > 0.9
          or label_replace(
            sum(max by (node) (paddock_node_used_memory_bytes) and on (node) paddock_node_state{state="ready"} == 1)
            / sum(max by (node) (paddock_node_capacity_memory_bytes) and on (node) paddock_node_state{state="ready"} == 1),
            "resource", "memory", "", "") > 0.9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Sandboxes hold over 90% of the ready nodes' {{ $labels.resource }}. Add a node.

      - alert: PaddockPoolEmpty
        expr: sum by (pool) (paddock_pool_ready) == 0 and sum by (pool) (paddock_pool_wanted) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: No VM waits in the pool {{ $labels.pool }}, so creates are slower.
