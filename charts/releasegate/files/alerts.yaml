# Critical: production is, or may be, on a model that has not earned it. A blocked model is a warning.
groups:
  - name: releasegate
    rules:
      - alert: ReleasegateDown
        expr: absent(releasegate_leader == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica of releasegate leads, so nothing is released and no canary is watched.
          runbook: Read the operator's log, and take the traffic off any canary that is running.
      - alert: ReleasegateBypassed
        expr: max by (namespace, deployment) (releasegate_deployment_bypassed) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.deployment }} runs a model that was never released."
          runbook: See in `releasegate history` how it got there, then submit a candidate for it or roll back.
      - alert: ReleasegateServingRejected
        expr: max by (namespace, deployment) (releasegate_deployment_serving_rejected) == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.deployment }} still runs a rejected model."
          runbook: Run `releasegate rollback`, or find out why its rollout is stuck.
      - alert: ReleasegateBlocked
        # The range spans a change of leader. A failed plan has its own alert, and an upstream may still release.
        expr: >-
          max by (namespace, deployment, candidate, gate, reason)
          (max_over_time(releasegate_deployment_blocked{reason!~"PlanFailed|AwaitingUpstream"}[2m])) == 1
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.namespace }}/{{ $labels.deployment }} is blocked{{ with $labels.gate }} by the gate
            {{ . }}{{ end }}: {{ $labels.reason }}{{ with $labels.candidate }} (candidate {{ . }}){{ end }}.
          runbook: "`releasegate status {{ $labels.deployment }} -n {{ $labels.namespace }}` shows the details and the remedy."
      - alert: ReleasegatePlanRolledBack
        expr: max by (namespace, deployment, plan, reason) (releasegate_plan_rolled_back) == 1
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.plan }} of {{ $labels.namespace }}/{{ $labels.deployment }} was rolled back: {{ $labels.reason }}."
          runbook: The incumbent has all the traffic again. `releasegate status` gives the figures.
      - alert: ReleasegatePlanBlind
        expr: >-
          max by (namespace, deployment) (releasegate_plan_blind == 1
          or time() - releasegate_plan_last_look_timestamp_seconds > 600)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The plan of {{ $labels.namespace }}/{{ $labels.deployment }} cannot be judged."
          runbook: "`releasegate status` names what is missing. Mend it, or the step times out and rolls back."
      - alert: ReleasegateHeldPodsUnavailable
        expr: max by (namespace, deployment) (releasegate_deployment_held_unavailable_pods) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.deployment }} is held, and has Pods that do not start."
          runbook: Its PodsCannotStart Event names the cause. Restore the missing object, or run `releasegate cancel`.
      - alert: ReleasegateHeldForLong
        expr: max by (namespace, deployment) (releasegate_deployment_held) == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.deployment }} has been held for a day."
          runbook: Other changes to its Pods wait too. Release the model, or run `releasegate cancel` and revert it in Git.
      - alert: ReleasegateJobsFailing
        expr: sum by (reason) (increase(releasegate_job_failures_total[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Gate Jobs keep ending with no result: {{ $labels.reason }}."
          runbook: "`kubectl get modelcandidates -A` shows which, and why."
      - alert: ReleasegateJobsQueued
        expr: max(releasegate_deployments_waiting) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Evaluations have been waiting for a slot for half an hour.
          runbook: Look for Jobs or previews that hang, or raise the chart's maxRunningJobs or maxRunningPreviews.
      - alert: ReleasegateReconcileErrors
        expr: >-
          sum(rate(releasegate_reconcile_errors_total[10m]))
          / sum(rate(releasegate_reconcile_duration_seconds_count[10m])) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than a fifth of releasegate's reconciles fail.
          runbook: The leader's log names the Deployment and the error.
      - alert: ReleasegateAdmissionSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(releasegate_admission_duration_seconds_bucket[10m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Admission is slow. At 10 seconds, changes of model are refused.
          runbook: Check the operator's CPU and the API server's latency.
