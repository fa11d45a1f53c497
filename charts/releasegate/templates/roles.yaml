{{/* Roles for people. Bind them in a namespace with a RoleBinding. Each can see what the viewer sees. */}}
{{- define "releasegate.role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: releasegate-{{ .name }}
  labels:
    {{- include "releasegate.labels" .root | nindent 4 }}
    {{- if eq .name "viewer" }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
  - apiGroups: [releasegate.dev]
    resources: [evalconfigs, modelcandidates, releasedecisions, evaluationreceipts, releaseledgers]
    verbs: [get, list, watch]
  - {apiGroups: [apps], resources: [deployments, replicasets], verbs: [get, list, watch]}
  {{- include "releasegate.workloadRules" (dict "root" .root "verbs" "get, list, watch") }}
{{- end }}

{{- include "releasegate.role" (dict "root" . "name" "viewer") }}

{{- include "releasegate.role" (dict "root" . "name" "submitter") }}
  - {apiGroups: [releasegate.dev], resources: [modelcandidates], verbs: [create, update, patch, delete]}

{{- include "releasegate.role" (dict "root" . "name" "policy-owner") }}
  - {apiGroups: [releasegate.dev], resources: [evalconfigs], verbs: [create, update, patch, delete]}

{{- include "releasegate.role" (dict "root" . "name" "approver") }}
  - {apiGroups: [releasegate.dev], resources: [releasedecisions], verbs: [create]}
  - {apiGroups: [releasegate.dev], resources: [evalconfigs], verbs: [sign-off, reject]}

{{- include "releasegate.role" (dict "root" . "name" "on-call") }}
  - {apiGroups: [releasegate.dev], resources: [releasedecisions], verbs: [create]}
  - {apiGroups: [releasegate.dev], resources: [evalconfigs], verbs: [reject]}
  - {apiGroups: [apps], resources: [deployments], verbs: [patch]}
  {{- include "releasegate.workloadRules" (dict "root" . "verbs" "patch") }}

{{- include "releasegate.role" (dict "root" . "name" "overrider") }}
  - {apiGroups: [releasegate.dev], resources: [releasedecisions], verbs: [create]}
  - {apiGroups: [releasegate.dev], resources: [evalconfigs], verbs: [override, reject]}
  - {apiGroups: [apps], resources: [deployments], verbs: [patch]}
  {{- include "releasegate.workloadRules" (dict "root" . "verbs" "patch") }}
  # `rollback --break-glass` removes a running shadow or canary.
  - {apiGroups: [apps], resources: [replicasets], verbs: [delete]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: [list, patch, update]}
