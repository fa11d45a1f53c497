apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels:
    releasegate.dev/eval-config: {{ .Values.evalConfig | quote }}
spec:
  # Omit `paused`: the hold sets it, and a value here would be drift.
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: prompt
          configMap:
            name: {{ include "gated-model.promptName" . }}
      containers:
        - name: server
          image: {{ .Values.image | quote }}
          volumeMounts:
            - {name: prompt, mountPath: /etc/prompt}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
