apiVersion: releasegate.dev/v1alpha1
kind: EvalConfig
metadata:
  name: tickets
spec:
  riskClass: C0
  target:
    modelFields: [image]
  # The tolerances are wide and the durations short, so that the demo ends in a minute on low traffic.
  shadow:
    mirrorFraction: 0.5
    retention: 10m
    minDuration: 0s
    interval: 1s
    drain: 2s
    minObservations: 50
    compareMetric:
      name: errors
      preset: http-errors
      tolerance: 0.1
  canary:
    split: HTTPRoute
    share: {tolerance: 0.5}
    minDuration: 0s
    interval: 1s
    drain: 2s
    checks:
      - name: errors
        preset: http-errors
        tolerance: 0.1
        ceiling: 0.05
      - name: slow
        preset: http-latency
        le: 0.25
        tolerance: 0.1
      - name: pods-up
        query: min(up{$canary})
        min: 1
        allowedBreaches: 10
    steps:
      - {weight: 20, minObservations: 30, checks: [errors, slow]}
      - {weight: 50, minObservations: 60, checks: [errors, slow]}
      - {weight: 100, minObservations: 100, checks: [errors, pods-up]}
    rollback: {timeout: 5m}
