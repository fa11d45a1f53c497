# What shadows and canaries need.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: releasegate-rollout
  labels: {{- include "releasegate.labels" . | nindent 4 }}
rules:
  - {apiGroups: [apps], resources: [replicasets], verbs: [get, create, patch, delete]}
  # A copy's Services are deleted with it, by the garbage collector.
  - {apiGroups: [""], resources: [services], verbs: [list, create]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: [list, patch, update]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gateways, gatewayclasses], verbs: [get]}
  # A policy attaches to a Service by name, so a copy's Service needs its own.
  - {apiGroups: [gateway.networking.k8s.io], resources: [backendtlspolicies], verbs: [list, create]}
  # A preview or copy must not escape the policies that restrict the workload's egress.
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list]}
  # Previews and shadows must not have the labels that a pool selects by.
  - {apiGroups: [inference.networking.k8s.io, inference.networking.x-k8s.io], resources: [inferencepools], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: releasegate-rollout
  labels: {{- include "releasegate.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: releasegate-rollout}
subjects: [{kind: ServiceAccount, name: releasegate, namespace: {{ .Release.Namespace }}}]
