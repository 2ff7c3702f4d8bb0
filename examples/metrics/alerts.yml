# Prometheus alert rules. The thresholds are starting points.
groups:
  - name: statesandbox
    rules:
      - alert: SandboxPoolFailing
        expr: statesandbox_pool_healthy == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "Pool {{ $labels.pool }} cannot start sandboxes; pools.list() gives the reason."

      - alert: SandboxPoolMissing
        expr: >
          rate(statesandbox_pool_misses_total[10m])
          / (rate(statesandbox_pool_hits_total[10m]) + rate(statesandbox_pool_misses_total[10m]))
          > 0.05
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "Over 5% of the claims on pool {{ $labels.pool }} start cold; raise its min or max."

      - alert: SandboxPoolFull
        expr: statesandbox_pool_saturation_ratio > 0.9 or statesandbox_pool_waiting > 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "Pool {{ $labels.pool }} is at or near its limit."

      - alert: SandboxAllocationSlow
        expr: >
          histogram_quantile(0.99,
            sum by (region, pool, le) (rate(statesandbox_allocation_seconds_bucket[10m]))) > 0.1
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "One claim in a hundred on pool {{ $labels.pool }} takes over 100 ms."

      - alert: SandboxesCrashing
        expr: increase(statesandbox_sandboxes_closed_total{reason="crashed"}[10m]) > 0
        labels: { severity: ticket }
        annotations:
          summary: "Sandboxes died without being closed."

      - alert: SandboxAttemptsBlocked
        expr: rate(statesandbox_blocked_total{reason=~"policy|unauthenticated|forbidden"}[5m]) > 1
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "Calls keep being refused ({{ $labels.reason }}); the audit log says whose."

      - alert: SandboxAuditFailing
        expr: statesandbox_audit_healthy == 0 or increase(statesandbox_audit_dropped_total[10m]) > 0
        labels: { severity: page }
        annotations:
          summary: "The audit log cannot be written; audit.verify() gives the reason."
