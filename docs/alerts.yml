# Example Prometheus alerts on the metrics of `unwedge --listen`.
groups:
  - name: unwedge
    rules:
      - alert: ProgramWedged
        expr: unwedge_phase{phase=~"wedged|exiting"} == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} is stuck ({{ $labels.phase }}); unwedge's log has the cause"
      - alert: ProgramWasEnded
        expr: increase(unwedge_verdicts_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} got the verdict {{ $labels.outcome }}"
      - alert: ProgramRestartsOften
        expr: increase(unwedge_restarts_total[30m]) >= 3
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} keeps being restarted"
      - alert: ProgramSlowToStart
        expr: unwedge_phase{phase=~"waiting|starting"} == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has been {{ $labels.phase }} for 15 minutes"
      - alert: PreflightWouldRefuse
        expr: unwedge_findings{severity="error"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} runs under --observe, and would be refused without it"
