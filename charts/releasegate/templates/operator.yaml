{{- $settings := dict
  "namespace" .Release.Namespace
  "image" (include "releasegate.image" .)
  "imagePullPolicy" .Values.image.pullPolicy
  "prometheusUrl" .Values.prometheus.url }}
{{- $settings = merge $settings (pick .Values "floors" "jobResources" "maxRunningJobs" "maxRunningPreviews" "receiptsKept" "candidateGraceSeconds" "certificateSeconds" "logLevel") }}
{{- /* `helm upgrade --reuse-values` omits the defaults of newer values, so each has one here. */}}
{{- $token := .Values.prometheus.bearerToken | default dict }}
{{- $ca := .Values.prometheus.ca | default dict }}
{{- $tenant := .Values.prometheus.tenant | default dict }}
{{- $access := dict }}
{{- /* The sources are optional: a missing one must stop only the plans, not the webhooks. */}}
{{- $sources := list }}
{{- if $token.secretName }}
{{- if regexMatch "^https?://[^/]*@" .Values.prometheus.url }}{{ fail "prometheus.url has a user; remove it or prometheus.bearerToken" }}{{ end }}
{{- $_ := set $access "tokenFile" "/etc/prometheus-access/token" }}
{{- $items := list (dict "key" ($token.key | default "token") "path" "token") }}
{{- $sources = append $sources (dict "secret" (dict "name" $token.secretName "items" $items "optional" true)) }}
{{- end }}
{{- if and $ca.secretName $ca.configMapName }}{{ fail "set only one of prometheus.ca.secretName and prometheus.ca.configMapName" }}{{ end }}
{{- with or $ca.secretName $ca.configMapName }}
{{- $_ := set $access "caFile" "/etc/prometheus-access/ca.crt" }}
{{- $items := list (dict "key" ($ca.key | default "ca.crt") "path" "ca.crt") }}
{{- $sources = append $sources (dict (empty $ca.secretName | ternary "configMap" "secret") (dict "name" . "items" $items "optional" true)) }}
{{- end }}
{{- with $tenant.id }}{{ $_ := set $access "headers" (dict ($tenant.header | default "X-Scope-OrgID") .) }}{{ end }}
{{- if $access }}{{ $_ := set $settings "prometheusAccess" $access }}{{ end }}
{{- $_ := set $settings "workloads" (include "releasegate.profiles" . | fromJson) }}
{{- $runAsUser := include "releasegate.runAsUser" . | int64 }}
{{- if $runAsUser }}{{ $_ := set $settings "runAsUser" $runAsUser }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: releasegate
  namespace: {{ .Release.Namespace }}
  labels: {{- include "releasegate.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}
  selector:
    matchLabels: {{- include "releasegate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "releasegate.labels" . | nindent 8 }}
    spec:
      serviceAccountName: releasegate
      priorityClassName: {{ .Values.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "releasegate.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        {{- with $runAsUser }}
        runAsUser: {{ . }}
        runAsGroup: {{ . }}
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ include "releasegate.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [operator]
          env:
            - name: RELEASEGATE_SETTINGS
              value: {{ toJson $settings | quote }}
          ports:
            - {name: admission, containerPort: 9443}
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            failureThreshold: 600
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
          lifecycle:
            preStop:
              sleep: {seconds: 2}  # until the Service has stopped sending requests here
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            {{- if $sources }}
            - {name: prometheus-access, mountPath: /etc/prometheus-access, readOnly: true}
            {{- end }}
      volumes:
        - name: scratch
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        {{- if $sources }}
        - name: prometheus-access
          projected: {sources: {{ toJson $sources }}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: releasegate
  namespace: {{ .Release.Namespace }}
  labels: {{- include "releasegate.labels" . | nindent 4 }}
spec:
  selector: {{- include "releasegate.selector" . | nindent 4 }}
  ports:
    - {name: admission, port: 443, targetPort: admission}
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: releasegate
  namespace: {{ .Release.Namespace }}
  labels: {{- include "releasegate.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "releasegate.selector" . | nindent 6 }}
