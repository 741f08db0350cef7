---
# Example rules for Prometheus. They hold for `edgefleet status --format prometheus` and for trt_engines_metrics_file.
groups:
  - name: edgefleet
    rules:
      - alert: EngineCannotLoad
        expr: edgefleet_engine_info{state="invalid"} == 1
        for: 30m  # a self-repair takes a while
        labels: {severity: critical}
        annotations:
          summary: "The live engine of {{ $labels.model }} cannot load. Run edgefleet rebuild."

      - alert: HostFailed
        expr: edgefleet_host_status{status=~"failed|quarantined|unhealthy|unreadable"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The host is {{ $labels.status }} ({{ $labels.cause }}). See edgefleet status."

      - alert: HostBehind
        expr: edgefleet_host_status{status=~"stale|held"} == 1
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: The host has not been as declared for a day.

      - alert: FactsAreOld
        expr: edgefleet_facts_age_seconds > 3 * 86400 unless on (host) edgefleet_host_status{status="uninstalled"}
        labels: {severity: warning}
        annotations:
          summary: No run has reached the host for three days.

      - alert: EngineDegraded
        expr: edgefleet_engine_degraded == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "The engine of {{ $labels.model }} was built with other settings than declared."
