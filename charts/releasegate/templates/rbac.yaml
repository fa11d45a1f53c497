apiVersion: v1
kind: ServiceAccount
metadata:
  name: releasegate
  namespace: {{ .Release.Namespace }}
  labels: {{- include "releasegate.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: releasegate
  labels: {{- include "releasegate.labels" . | nindent 4 }}
rules:
  - {apiGroups: [releasegate.dev], resources: [evalconfigs, modelcandidates, releasedecisions], verbs: [get, list, watch]}
  - {apiGroups: [releasegate.dev], resources: [modelcandidates], verbs: [create, delete]}  # collect.createCandidates
  - {apiGroups: [releasegate.dev], resources: [modelcandidates/status], verbs: [update]}
  - {apiGroups: [releasegate.dev], resources: [evaluationreceipts], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [releasegate.dev], resources: [releaseledgers], verbs: [get, list, watch, create, update]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, patch]}
  {{- include "releasegate.workloadRules" (dict "root" . "verbs" "get, list, watch, patch") }}
  {{- if include "releasegate.enabledProfiles" . | fromJson }}
  # A StatefulSet does not replace a Pod that has the scheduling gate, or an outdated one that is not ready.
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  {{- end }}
  # Idle ReplicaSets of unreleased models are deleted, or scaling up from zero would start them.
  - {apiGroups: [apps], resources: [replicasets], verbs: [list, watch, delete]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # A ConfigMap among the model fields is bound by its content. Those that serve are annotated against pruning.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [releasegate]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: releasegate
  namespace: {{ .Release.Namespace }}
  labels: {{- include "releasegate.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [releasegate-signing-key], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [releasegate-webhook-tls], verbs: [list, watch, update]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [releasegate-public-keys], verbs: [update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [releasegate], verbs: [get, update]}
---
# Anyone may find the operator's namespace and read its public keys, to verify receipts.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: releasegate-public
  labels: {{- include "releasegate.labels" . | nindent 4 }}
rules:
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [releasegate], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: releasegate-public
  namespace: {{ .Release.Namespace }}
  labels: {{- include "releasegate.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [releasegate-public-keys, releasegate-workloads], verbs: [get]}
{{- $operator := dict "kind" "ServiceAccount" "name" "releasegate" "namespace" .Release.Namespace }}
{{- $anyone := dict "kind" "Group" "name" "system:authenticated" "apiGroup" "rbac.authorization.k8s.io" }}
{{- range $name, $subject := dict "releasegate" $operator "releasegate-public" $anyone }}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace }}
  {{- end }}
  labels: {{- include "releasegate.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects: [{{ toJson $subject }}]
{{- end }}
{{- end }}
