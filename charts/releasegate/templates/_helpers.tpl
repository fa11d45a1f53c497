{{/* Names are fixed: a cluster has one releasegate, and its command line finds it by them. */}}
{{- define "releasegate.selector" -}}
app.kubernetes.io/name: releasegate
{{- end }}

{{- define "releasegate.labels" -}}
{{ include "releasegate.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "releasegate.image" -}}
{{ required "set image.repository" .Values.image.repository }}:{{ required "set image.tag" .Values.image.tag }}
{{- end }}

{{/* The uid of all Pods, or empty if the platform assigns it. With --reuse-values, either value may be absent. */}}
{{- define "releasegate.runAsUser" -}}
{{- $openshift := .Values.openshift }}
{{- if not (kindIs "bool" $openshift) }}{{ $openshift = .Capabilities.APIVersions.Has "security.openshift.io/v1" }}{{ end }}
{{- if not $openshift }}{{ .Values.runAsUser | default 65532 | int64 }}{{ end }}
{{- end }}

{{/* What every webhook has. The operator adds the caBundle. */}}
{{- define "releasegate.webhook" -}}
name: {{ with .kind }}{{ lower . }}.{{ end }}{{ .name }}.releasegate.dev
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: {{ .timeoutSeconds | default 10 }}
clientConfig:
  service: {name: releasegate, namespace: {{ .root.Release.Namespace }}, path: /{{ .name }}, port: 443}
{{- end }}

{{/* Which changes of a Deployment can bear on the hold. All others work with the operator down. */}}
{{- define "releasegate.deployments" -}}
rules:
  - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}
objectSelector:
  matchExpressions: [{key: releasegate.dev/eval-config, operator: Exists}]
matchConditions:
  - {{- include "releasegate.isNotChild" . | nindent 4 }}
  - name: bears-on-the-hold
    expression: >-
      oldObject == null
      || object.spec.template.spec != oldObject.spec.template.spec
      || (oldObject.spec.?paused.orValue(false) && !object.spec.?paused.orValue(false))
      || (object.spec.?revisionHistoryLimit.orValue(1) == 0 && oldObject.spec.?revisionHistoryLimit.orValue(1) != 0)
      || object.metadata.?labels[?'releasegate.dev/eval-config'] != oldObject.metadata.?labels[?'releasegate.dev/eval-config']
      || object.metadata.?labels[?'releasegate.dev/held'] != oldObject.metadata.?labels[?'releasegate.dev/held']
  # With the override verb the label may be removed, or changed if nothing starts to roll out with it.
  - name: is-not-the-break-glass
    expression: >-
      oldObject == null
      || !oldObject.metadata.?labels[?'releasegate.dev/eval-config'].hasValue()
      || object.metadata.?labels[?'releasegate.dev/eval-config'] == oldObject.metadata.?labels[?'releasegate.dev/eval-config']
      || (object.metadata.?labels[?'releasegate.dev/eval-config'].hasValue()
          && (object.spec.template.spec != oldObject.spec.template.spec
              || object.spec.?paused.orValue(false) != oldObject.spec.?paused.orValue(false)))
      || !authorizer.group('releasegate.dev').resource('evalconfigs').namespace(request.namespace)
            .name(oldObject.metadata.labels['releasegate.dev/eval-config']).check('override').allowed()
{{- end }}
