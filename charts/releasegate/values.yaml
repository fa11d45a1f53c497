image:
  # Both are required. Gate Jobs run the same image. The tag may end in @sha256:…
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
# For the operator. Jobs take theirs from the EvalConfig's jobTemplate, as Secrets do not cross namespaces.
imagePullSecrets: []

# Every replica serves admission; the one that holds the Lease reconciles.
replicas: 2
resources:
  requests: {cpu: 50m, memory: 160Mi}
  limits: {memory: 1Gi}
priorityClassName: ""
nodeSelector: {}
tolerations: []
logLevel: info

# The uid and gid of the operator and of every Job. Any value but 0 works. Ignored on OpenShift.
runAsUser: 65532
# true omits runAsUser and runAsGroup from all Pods, so that the platform assigns them.
# auto is true if the cluster serves security.openshift.io/v1.
openshift: auto

# The least that any EvalConfig may ask for. A namespace can only tighten these. For example:
#   riskClass: C1
#   gates: {passRate: {min: 0.8}, regression: {tolerance: 0.05}}
floors: {}

# Over the whole cluster. A free slot goes to the waiting namespace that has the fewest.
maxRunningJobs: 10
# Likewise. Each preview takes what a replica of its model takes.
maxRunningPreviews: 5
# For a Job whose EvalConfig gives none.
jobResources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 4Gi}

# Evaluation receipts kept for each Deployment, beyond those that a candidate, the ledger or the history names.
receiptsKept: 50

# How long a held Deployment can have no candidate before it gets the label releasegate.dev/blocked.
candidateGraceSeconds: 120

# The webhook certificate's life. Its successor is made at half of it, and served from three quarters.
certificateSeconds: 31536000

prometheus:
  # Where shadow and canary checks are read. Tenants cannot choose it.
  url: ""
  # A Secret in the release's namespace. It is read for each query, so a rotation needs no restart.
  bearerToken: {secretName: "", key: token}
  # The PEM certificates to trust for an https url, from a Secret or a ConfigMap in the release's namespace.
  ca: {secretName: "", configMapName: "", key: ca.crt}
  # For Mimir and Cortex. Thanos's header is THANOS-TENANT.
  tenant: {id: "", header: X-Scope-OrgID}

# The kinds that are gated besides Deployment. Any other CRD can be added: see docs/workloads.md.
workloads:
  StatefulSet:
    enabled: true
    apiVersion: apps/v1
    plural: statefulsets
    shortNames: [sts]
    subtrees: [spec.template]
    podSpecs: [{path: spec.template.spec}]
    rollout:
      observedGeneration: status.observedGeneration
      replicas: spec.replicas
      updatedReplicas: [status.replicas, status.updatedReplicas]
      availableReplicas: status.availableReplicas
  LeaderWorkerSet:
    enabled: false
    apiVersion: leaderworkerset.x-k8s.io/v1
    plural: leaderworkersets
    shortNames: [lws]
    subtrees: [spec.leaderWorkerTemplate]
    podSpecs:
      - path: spec.leaderWorkerTemplate.leaderTemplate.spec
      - path: spec.leaderWorkerTemplate.workerTemplate.spec
    childLabel: leaderworkerset.sigs.k8s.io/name
    rollout:
      observedGeneration: status.observedGeneration
      replicas: spec.replicas
      updatedReplicas: [status.replicas, status.updatedReplicas]
      availableReplicas: status.readyReplicas
  Rollout:
    enabled: false
    apiVersion: argoproj.io/v1alpha1
    plural: rollouts
    shortNames: [ro]
    subtrees: [spec.template]
    podSpecs: [{path: spec.template.spec}]
    workloadRef: spec.workloadRef
    rollout:
      observedGeneration: status.observedGeneration
      replicas: spec.replicas
      updatedReplicas: [status.updatedReplicas]
      equal: [[status.stableRS, status.currentPodHash]]
      ready: {status.phase: Healthy}
  InferenceService:
    enabled: false
    apiVersion: serving.kserve.io/v1beta1
    plural: inferenceservices
    shortNames: [isvc]
    subtrees: [spec.predictor, spec.transformer, spec.explainer, spec.canary]
    podSpecs:
      - path: spec.predictor
      - path: spec.predictor.workerSpec
      - path: spec.transformer
      - path: spec.explainer
      - path: spec.canary.*.predictor
    modelPaths:
      - spec.predictor.model.storageUri
      - spec.predictor.model.storage
      - spec.predictor.storageUris
      - spec.canary
    childLabel: serving.kserve.io/inferenceservice
    propagatesMetadata: true
    rollout:  # its observedGeneration is that of a child, and Ready stays true during a rollout
      childSelector: serving.kserve.io/inferenceservice={name}
      equal: [[status.components.predictor.latestCreatedRevision, status.components.predictor.latestRolledoutRevision]]
      ready: {status.conditions.Ready.status: "True"}
  LLMInferenceService:
    enabled: false
    apiVersion: serving.kserve.io/v1alpha2
    plural: llminferenceservices
    shortNames: [llmisvc]
    subtrees: [spec.model, spec.template, spec.worker, spec.prefill, spec.baseRefs]
    podSpecs:
      - {path: spec.template, default: {containers: [{name: main}]}}
      - path: spec.worker
      - {path: spec.prefill.template, default: {containers: [{name: main}]}}
      - path: spec.prefill.worker
    modelPaths: [spec.model.uri, spec.model.lora, spec.baseRefs]
    rollout:
      childSelector: app.kubernetes.io/name={name},app.kubernetes.io/part-of=llminferenceservice
      ready: {status.conditions.WorkloadsReady.status: "True"}

monitoring:
  serviceMonitor: {enabled: false, labels: {}}
  prometheusRule: {enabled: false, labels: {}}
  dashboard: {enabled: false, labels: {}}
