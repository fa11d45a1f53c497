{{- $operator := printf "system:serviceaccount:%s:releasegate" .Release.Namespace }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: releasegate
  labels: {{- include "releasegate.labels" . | nindent 4 }}
webhooks:
  - {{- include "releasegate.webhook" (dict "root" . "name" "hold") | nindent 4 }}
    failurePolicy: Ignore  # `held`, below, is the one that fails closed
    reinvocationPolicy: IfNeeded  # a later webhook may rewrite the image
    {{- include "releasegate.deployments" . | nindent 4 }}
  {{- include "releasegate.mutatingWorkloadWebhooks" . | trim | nindent 2 }}
  {{- range $name, $resource := dict "evalconfig" "evalconfigs" "candidate" "modelcandidates" "decision" "releasedecisions" }}
  - {{- include "releasegate.webhook" (dict "root" $ "name" $name) | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [releasegate.dev], apiVersions: [v1alpha1], resources: [{{ $resource }}], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: is-not-a-plain-reapply
        expression: >-
          oldObject == null || object.?spec != oldObject.?spec
          || object.metadata.?annotations[?'releasegate.dev/submitted-by']
             != oldObject.metadata.?annotations[?'releasegate.dev/submitted-by']
  {{- end }}
  - {{- include "releasegate.webhook" (dict "root" . "name" "httproute") | nindent 4 }}
    failurePolicy: Ignore  # with the operator down, a re-apply sends all traffic to the incumbent
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [gateway.networking.k8s.io], apiVersions: [v1], resources: [httproutes], operations: [CREATE, UPDATE]}
    objectSelector:
      matchExpressions: [{key: releasegate.dev/steered, operator: Exists}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: releasegate
  labels: {{- include "releasegate.labels" . | nindent 4 }}
webhooks:
  - {{- include "releasegate.webhook" (dict "root" . "name" "held") | nindent 4 }}
    failurePolicy: Fail
    {{- include "releasegate.deployments" . | nindent 4 }}
      # What is stored paused and marked rolls nothing out, so it needs no second look.
      - name: is-not-held-already
        expression: >-
          oldObject == null
          || !object.spec.?paused.orValue(false)
          || !object.metadata.?labels[?'releasegate.dev/held'].hasValue()
          || object.spec.?revisionHistoryLimit.orValue(1) == 0
          || object.metadata.?labels[?'releasegate.dev/eval-config'] != oldObject.metadata.?labels[?'releasegate.dev/eval-config']
  {{- include "releasegate.validatingWorkloadWebhooks" . | trim | nindent 2 }}
  {{- range $name, $resource := dict "receipt" "evaluationreceipts" "ledger" "releaseledgers" }}
  - {{- include "releasegate.webhook" (dict "root" $ "name" $name) | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [releasegate.dev], apiVersions: [v1alpha1], resources: [{{ $resource }}], operations: [CREATE, UPDATE, DELETE]}
    matchConditions:
      - name: is-not-the-operator
        expression: request.userInfo.username != '{{ $operator }}'
      - name: is-not-the-end-of-a-namespace
        expression: >-
          request.operation != 'DELETE' || !(request.userInfo.username in
          ['system:serviceaccount:kube-system:namespace-controller', 'system:kube-controller-manager'])
  {{- end }}
  - {{- include "releasegate.webhook" (dict "root" . "name" "child") | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE]}
      # Previews and canaries. A Deployment hands its labels and annotations on to its own ReplicaSets.
      - {apiGroups: [apps], apiVersions: [v1], resources: [replicasets], operations: [CREATE, UPDATE]}
    objectSelector:
      matchExpressions: [{key: releasegate.dev/deployment, operator: Exists}]
    matchConditions:
      - name: is-not-the-operator
        expression: request.userInfo.username != '{{ $operator }}'
      - name: writes-its-marks
        expression: >-
          oldObject == null
          || object.metadata.?labels.orValue({}).exists(key, key.startsWith('releasegate.dev/')
               && object.metadata.labels[?key] != oldObject.metadata.?labels[?key])
          || object.metadata.?annotations.orValue({}).exists(key, key.startsWith('releasegate.dev/')
               && object.metadata.annotations[?key] != oldObject.metadata.?annotations[?key])
  # The requester is the submitter of a generated candidate, so nobody may name another user.
  - {{- include "releasegate.webhook" (dict "root" . "name" "requester") | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, deployments/status], operations: [CREATE, UPDATE]}
      {{- range include "releasegate.enabledProfiles" . | fromJson }}
      - {{ include "releasegate.workloadRule" . }}
      - {{ include "releasegate.workloadRule" (dict "apiVersion" .apiVersion "plural" (printf "%s/status" .plural)) }}
      {{- end }}
    objectSelector:
      matchExpressions: [{key: releasegate.dev/eval-config, operator: Exists}]
    matchConditions:
      - {{- include "releasegate.isNotChild" . | nindent 8 }}
      - name: names-another-user
        expression: >-
          object.metadata.?annotations[?'releasegate.dev/requested-by'].hasValue()
          && string(object.metadata.annotations['releasegate.dev/requested-by']).split(' ', 2)[?1].orValue('')
             != request.userInfo.username
      - name: is-not-the-stored-value
        expression: >-
          oldObject == null
          || !oldObject.metadata.?labels[?'releasegate.dev/eval-config'].hasValue()
          || object.metadata.?annotations[?'releasegate.dev/requested-by']
             != oldObject.metadata.?annotations[?'releasegate.dev/requested-by']
  - {{- include "releasegate.webhook" (dict "root" . "name" "configmap" "timeoutSeconds" 2) | nindent 4 }}
    failurePolicy: Ignore  # it sees every new ConfigMap, and those must not depend on the operator
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ .Release.Namespace | quote }}]}
    matchConditions:
      - name: is-not-the-cluster-ca
        expression: object.metadata.name != 'kube-root-ca.crt'
