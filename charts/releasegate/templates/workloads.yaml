# The commands read the profiles here.
apiVersion: v1
kind: ConfigMap
metadata:
  name: releasegate-workloads
  namespace: {{ .Release.Namespace }}
  labels: {{- include "releasegate.labels" . | nindent 4 }}
data:
  {{- range $kind, $profile := include "releasegate.profiles" . | fromJson }}
  {{ $kind }}: {{ toJson $profile | quote }}
  {{- end }}
