apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gated-model.promptName" . }}
immutable: true
data:
  prompt.txt: {{ .Values.prompt | quote }}
