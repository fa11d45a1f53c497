apiVersion: apps/v1
kind: Deployment
metadata:
  name: support-bot
  labels:
    releasegate.dev/eval-config: support-bot
spec:
  # Omit `paused`: the hold sets it, and a value here would be drift.
  replicas: 1
  selector:
    matchLabels:
      app: support-bot
  template:
    metadata:
      labels:
        app: support-bot
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: prompt
          configMap: {name: prompt}
      containers:
        - name: server
          image: from-the-candidate
          envFrom:
            - secretRef: {name: credentials}
          volumeMounts:
            - {name: prompt, mountPath: /etc/prompt}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
