{{/* The profiles by kind, as JSON, each with `enabled`. With --reuse-values, `workloads` may be absent. */}}
{{- define "releasegate.profiles" -}}
{{- $profiles := dict }}
{{- range $kind, $profile := .Values.workloads }}
{{- $enabled := ternary $profile.enabled true (hasKey $profile "enabled") }}
{{- $_ := set $profiles $kind (set (deepCopy $profile) "enabled" $enabled) }}
{{- end }}
{{- toJson $profiles }}
{{- end }}

{{- define "releasegate.enabledProfiles" -}}
{{- $profiles := dict }}
{{- range $kind, $profile := include "releasegate.profiles" . | fromJson }}
{{- if $profile.enabled }}{{ $_ := set $profiles $kind $profile }}{{ end }}
{{- end }}
{{- toJson $profiles }}
{{- end }}

{{/* An RBAC rule with .verbs for each enabled kind. */}}
{{- define "releasegate.workloadRules" -}}
{{- range include "releasegate.enabledProfiles" .root | fromJson }}
  - {apiGroups: [{{ dir .apiVersion | quote }}], resources: [{{ .plural | quote }}], verbs: [{{ $.verbs }}]}
{{- end }}
{{- end }}

{{/* The webhook rule of a profile. */}}
{{- define "releasegate.workloadRule" -}}
{apiGroups: [{{ dir .apiVersion | quote }}], apiVersions: [{{ base .apiVersion | quote }}], resources: [{{ .plural | quote }}], operations: [CREATE, UPDATE]}
{{- end }}

{{/* CEL: whether .object is a child of a workload of an enabled kind. `find_parent` is the same test. */}}
{{- define "releasegate.isChild" -}}
{{ .object }}.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false) && (false
{{- range $kind, $profile := include "releasegate.enabledProfiles" .root | fromJson }}
{{- printf " || (owner.kind == '%s' && owner.apiVersion.startsWith('%s/'))" $kind (dir $profile.apiVersion) }}
{{- with $profile.childLabel }} || {{ $.object }}.metadata.?labels[?'{{ . }}'].hasValue(){{ end }}
{{- end }}))
{{- end }}

{{/* A match condition. A child only inherits the label, and its controller must not depend on the operator. */}}
{{- define "releasegate.isNotChild" -}}
name: is-not-a-child
expression: >-
  oldObject == null
  ? !{{ include "releasegate.isChild" (dict "root" . "object" "object") }}
  : !{{ include "releasegate.isChild" (dict "root" . "object" "oldObject") }}
{{- end }}

{{/* CEL: whether a field that the profile retains has changed. */}}
{{- define "releasegate.changesSubtrees" -}}
(false
{{- range .subtrees }}{{ $field := trimPrefix "spec." . }} || object.?spec[?'{{ $field }}'] != oldObject.?spec[?'{{ $field }}']{{ end -}}
)
{{- end }}

{{- define "releasegate.changesLabel" -}}
object.metadata.?labels[?'releasegate.dev/eval-config'] != oldObject.metadata.?labels[?'releasegate.dev/eval-config']
{{- end }}

{{- define "releasegate.labelled" -}}
objectSelector:
  matchExpressions: [{key: releasegate.dev/eval-config, operator: Exists}]
{{- end }}

{{- define "releasegate.mutatingWorkloadWebhooks" -}}
{{- range $kind, $profile := include "releasegate.enabledProfiles" . | fromJson }}
- {{- include "releasegate.webhook" (dict "root" $ "name" "retain" "kind" $kind) | nindent 2 }}
  failurePolicy: Ignore  # `retained` is the one that fails closed
  reinvocationPolicy: Never  # a second call would take the retained fields for the request
  rules: [{{ include "releasegate.workloadRule" $profile }}]
  {{- include "releasegate.labelled" $ | nindent 2 }}
  matchConditions:
    - {{- include "releasegate.isNotChild" $ | nindent 6 }}
    - name: bears-on-the-hold
      expression: >-
        oldObject == null
        || {{ include "releasegate.changesSubtrees" $profile }}
        || {{ include "releasegate.changesLabel" $ }}
        || object.metadata.?annotations[?'releasegate.dev/requested'] != oldObject.metadata.?annotations[?'releasegate.dev/requested']
        || (request.dryRun && object.metadata.?annotations[?'releasegate.dev/requested'].hasValue())
        || request.?options.?fieldManager.orValue('') == 'releasegate-release'
{{- end }}
{{- end }}

{{- define "releasegate.validatingWorkloadWebhooks" -}}
{{- $deployment := dict "apiVersion" "apps/v1" "plural" "deployments" }}
{{- $enabled := include "releasegate.enabledProfiles" . | fromJson }}
{{- $known := include "releasegate.profiles" . | fromJson }}
{{- range $kind, $profile := $enabled }}
- {{- include "releasegate.webhook" (dict "root" $ "name" "retained" "kind" $kind) | nindent 2 }}
  failurePolicy: Fail
  rules:
    - {{ include "releasegate.workloadRule" $profile }}
    {{- if eq $profile.apiVersion "apps/v1" }}
    # A status update of a built-in kind can remove the label.
    - {{ include "releasegate.workloadRule" (dict "apiVersion" "apps/v1" "plural" (printf "%s/status" $profile.plural)) }}
    {{- end }}
  {{- include "releasegate.labelled" $ | nindent 2 }}
  matchConditions:
    - {{- include "releasegate.isNotChild" $ | nindent 6 }}
    - name: bears-on-the-hold
      expression: >-
        oldObject == null
        || {{ include "releasegate.changesSubtrees" $profile }}
        || {{ include "releasegate.changesLabel" $ }}
        {{- with $profile.workloadRef }}
        || object.?{{ replace "." ".?" . }} != oldObject.?{{ replace "." ".?" . }}
        {{- end }}
    - name: is-not-the-break-glass
      expression: >-
        oldObject == null
        || !oldObject.metadata.?labels[?'releasegate.dev/eval-config'].hasValue()
        || !({{ include "releasegate.changesLabel" $ }})
        || (object.metadata.?labels[?'releasegate.dev/eval-config'].hasValue() && {{ include "releasegate.changesSubtrees" $profile }})
        || !authorizer.group('releasegate.dev').resource('evalconfigs').namespace(request.namespace)
              .name(oldObject.metadata.labels['releasegate.dev/eval-config']).check('override').allowed()
{{- end }}
{{- range $kind, $profile := $known }}
{{- with $profile.workloadRef }}
- {{- include "releasegate.webhook" (dict "root" $ "name" "workloadref" "kind" $kind) | nindent 2 }}
  failurePolicy: {{ ternary "Fail" "Ignore" $profile.enabled }}
  rules: [{{ include "releasegate.workloadRule" $profile }}]
  matchConditions:
    - name: sets-a-reference
      expression: >-
        object.?{{ replace "." ".?" . }}.hasValue()
        && (oldObject == null || object.?{{ replace "." ".?" . }} != oldObject.?{{ replace "." ".?" . }})
{{- end }}
{{- end }}
- {{- include "releasegate.webhook" (dict "root" $ "name" "reparent") | nindent 2 }}
  failurePolicy: Fail
  rules:
    # A status update of a built-in kind can change labels and owners too.
    - {apiGroups: [apps], apiVersions: [v1], resources: [deployments/status, statefulsets/status], operations: [UPDATE]}
    - {{ include "releasegate.workloadRule" $deployment }}
    {{- range $enabled }}
    - {{ include "releasegate.workloadRule" . }}
    {{- end }}
  {{- include "releasegate.labelled" $ | nindent 2 }}
  matchConditions:
    - name: becomes-a-child
      expression: >-
        oldObject != null && oldObject.metadata.?labels[?'releasegate.dev/eval-config'].hasValue()
        && {{ include "releasegate.isChild" (dict "root" $ "object" "object") }}
        && !{{ include "releasegate.isChild" (dict "root" $ "object" "oldObject") }}
- {{- include "releasegate.webhook" (dict "root" $ "name" "label" "timeoutSeconds" 2) | nindent 2 }}
  failurePolicy: Ignore  # it only warns
  rules:
    - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, daemonsets], operations: [CREATE, UPDATE]}
    - {apiGroups: [batch], apiVersions: [v1], resources: [cronjobs], operations: [CREATE, UPDATE]}
    {{- range $known }}
    - {{ include "releasegate.workloadRule" . }}
    {{- end }}
  {{- include "releasegate.labelled" $ | nindent 2 }}
  matchConditions:
    - name: is-labelled-or-is-not-gated
      expression: >-
        oldObject == null || {{ include "releasegate.changesLabel" $ }}
        || (!(request.kind.kind in {{ keys $enabled | sortAlpha | concat (list "Deployment") | toJson }}) && object.?spec != oldObject.?spec)
{{- end }}
