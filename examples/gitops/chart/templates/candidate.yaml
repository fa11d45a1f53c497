apiVersion: releasegate.dev/v1alpha1
kind: ModelCandidate
metadata:
  name: {{ .Release.Name }}
spec:
  evalConfig: {{ .Values.evalConfig | quote }}
  deployment: {{ .Release.Name }}
  model:
    image: {{ required "set image, with its digest" .Values.image | quote }}
    volumes:
      prompt:
        configMap:
          name: {{ include "gated-model.promptName" . }}
  evidence:
    results:
      uri: {{ required "set results.uri" .Values.results.uri | quote }}
      sha256: {{ required "set results.sha256" .Values.results.sha256 | quote }}
