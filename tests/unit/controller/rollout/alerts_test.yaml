# For `promtool test rules`. Each case has a series that fires beside one that must not.
rule_files: [../../../../charts/releasegate/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a change of leader does not page, and a standby alone does
    interval: 1m
    input_series:
      - {series: 'releasegate_leader{pod="a"}', values: 1x4 0 0 1x4 stale}
      - {series: 'releasegate_leader{pod="b"}', values: 0x20}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 14m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 15m
        exp_samples: [{labels: 'ALERTS{alertname="ReleasegateDown", alertstate="firing", severity="critical"}', value: 1}]

  - name: a rollback is a warning that names the Deployment and the reason
    interval: 1m
    input_series:
      - series: releasegate_plan_rolled_back{namespace="shop", deployment="bot", plan="canary", reason="crashed", pod="a"}
        values: 1 1 stale
    alert_rule_test:
      - alertname: ReleasegatePlanRolledBack
        eval_time: 1m
        exp_alerts:
          - exp_labels: {namespace: shop, deployment: bot, plan: canary, reason: crashed, severity: warning}
            exp_annotations:
              summary: "The canary of shop/bot was rolled back: crashed."
              runbook: The incumbent has all the traffic again. `releasegate status` gives the figures.
      - {alertname: ReleasegatePlanRolledBack, eval_time: 3m, exp_alerts: []}

  - name: a blocked model alerts immediately, spans a change of leader, and resolves
    interval: 1m
    input_series:
      - series: releasegate_deployment_blocked{namespace="shop", deployment="bot", candidate="v2", gate="mmlu/regression", reason="Failed", pod="a"}
        values: 1 1 stale
      - series: releasegate_deployment_blocked{namespace="shop", deployment="search", reason="NoCandidate"}
        values: 1 1 stale
      - {series: 'releasegate_deployment_blocked{deployment="canary", reason="PlanFailed"}', values: 1x5}
      - {series: 'releasegate_deployment_blocked{deployment="waiting", reason="AwaitingUpstream"}', values: 1x5}
    alert_rule_test:
      - alertname: ReleasegateBlocked
        eval_time: 0m
        exp_alerts: &blocked
          - exp_labels: {namespace: shop, deployment: bot, candidate: v2, gate: mmlu/regression, reason: Failed, severity: warning}
            exp_annotations:
              summary: "shop/bot is blocked by the gate mmlu/regression: Failed (candidate v2)."
              runbook: "`releasegate status bot -n shop` shows the details and the remedy."
          - exp_labels: {namespace: shop, deployment: search, reason: NoCandidate, severity: warning}
            exp_annotations:
              summary: "shop/search is blocked: NoCandidate."
              runbook: "`releasegate status search -n shop` shows the details and the remedy."
      - {alertname: ReleasegateBlocked, eval_time: 2m, exp_alerts: *blocked}
      - {alertname: ReleasegateBlocked, eval_time: 4m, exp_alerts: []}

  - name: a bypass pages at once, and a rejected model only if it stays
    interval: 1m
    input_series:
      - {series: releasegate_leader, values: 1x20}
      - {series: 'releasegate_deployment_bypassed{deployment="round"}', values: 1x20}
      - {series: 'releasegate_deployment_bypassed{deployment="fine"}', values: 0x20}
      - {series: 'releasegate_deployment_serving_rejected{deployment="stuck"}', values: 1x20}
      - {series: 'releasegate_deployment_serving_rejected{deployment="leaving"}', values: 1x10 0x10}
    promql_expr_test:
      - expr: &fired count by (alertname, deployment, severity) (count_over_time(ALERTS{alertstate="firing"}[2d]))
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="ReleasegateBypassed", deployment="round", severity="critical"}', value: 1}
          - {labels: '{alertname="ReleasegateServingRejected", deployment="stuck", severity="critical"}', value: 1}

  - name: a plan alerts on unusable data or missing polls, but not while its Pods are being discovered
    interval: 1m
    input_series:
      - {series: releasegate_leader, values: 1x30}
      - {series: 'releasegate_plan_blind{deployment="blind"}', values: 1x30}
      - {series: 'releasegate_plan_blind{deployment="starting"}', values: 1x3 0x30}
      - {series: 'releasegate_plan_blind{deployment="stalled"}', values: 0x30}
      - {series: 'releasegate_plan_last_look_timestamp_seconds{deployment="starting"}', values: 0+60x30}
      - {series: 'releasegate_plan_last_look_timestamp_seconds{deployment="stalled"}', values: 0x30}
    promql_expr_test:
      - expr: *fired
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="ReleasegatePlanBlind", deployment="blind", severity="warning"}', value: 1}
          - {labels: '{alertname="ReleasegatePlanBlind", deployment="stalled", severity="warning"}', value: 1}

  - name: a hold alerts only after a day, whichever replica reported it
    interval: 1m
    input_series:
      - {series: releasegate_leader, values: 1x1450}
      - {series: 'releasegate_deployment_held{deployment="old", pod="a"}', values: 1x700 stale}
      - {series: 'releasegate_deployment_held{deployment="old", pod="b"}', values: _x700 1x750}
      - {series: 'releasegate_deployment_held{deployment="new"}', values: 0x100 1x1350}
    promql_expr_test:
      - expr: *fired
        eval_time: 1445m
        exp_samples: [{labels: '{alertname="ReleasegateHeldForLong", deployment="old", severity="info"}', value: 1}]

  - name: an unavailable Pod of a held Deployment alerts, unless it starts within ten minutes
    interval: 1m
    input_series:
      - {series: releasegate_leader, values: 1x20}
      - {series: 'releasegate_deployment_held_unavailable_pods{deployment="failing"}', values: 2x20}
      - {series: 'releasegate_deployment_held_unavailable_pods{deployment="starting"}', values: 1x8 0x12}
    promql_expr_test:
      - expr: *fired
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="ReleasegateHeldPodsUnavailable", deployment="failing", severity="warning"}', value: 1}

  - name: persistent operator errors raise warnings
    interval: 1m
    input_series:
      - {series: releasegate_leader, values: 1x60}
      - {series: 'releasegate_job_failures_total{reason="evidence"}', values: 0+1x60}
      - {series: releasegate_deployments_waiting, values: 2x60}
      - {series: releasegate_reconcile_errors_total, values: 0+5x60}
      - {series: releasegate_reconcile_duration_seconds_count, values: 0+10x60}
      - {series: 'releasegate_admission_duration_seconds_bucket{le="2.5"}', values: 0+5x60}
      - {series: 'releasegate_admission_duration_seconds_bucket{le="5.0"}', values: 0+10x60}
      - {series: 'releasegate_admission_duration_seconds_bucket{le="+Inf"}', values: 0+10x60}
    promql_expr_test:
      - expr: *fired
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReleasegateJobsFailing", severity="warning"}', value: 1}
          - {labels: '{alertname="ReleasegateJobsQueued", severity="warning"}', value: 1}
          - {labels: '{alertname="ReleasegateReconcileErrors", severity="warning"}', value: 1}
          - {labels: '{alertname="ReleasegateAdmissionSlow", severity="warning"}', value: 1}

  - name: transient operator errors raise no alert
    interval: 1m
    input_series:
      - {series: releasegate_leader, values: 1x60}
      - {series: 'releasegate_job_failures_total{reason="evidence"}', values: 0 1 2x60}
      - {series: releasegate_deployments_waiting, values: 2x10 0x50}
      - {series: releasegate_reconcile_errors_total, values: 0+1x60}
      - {series: releasegate_reconcile_duration_seconds_count, values: 0+10x60}
      - {series: 'releasegate_admission_duration_seconds_bucket{le="2.5"}', values: 0+10x60}
      - {series: 'releasegate_admission_duration_seconds_bucket{le="+Inf"}', values: 0+10x60}
    promql_expr_test:
      - {expr: *fired, eval_time: 60m, exp_samples: []}
