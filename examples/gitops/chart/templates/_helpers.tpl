{{/* The ConfigMap is immutable, so its name contains a hash of its content. */}}
{{- define "gated-model.promptName" -}}
{{ .Release.Name }}-prompt-{{ .Values.prompt | sha256sum | trunc 10 }}
{{- end }}
