apiVersion: apps/v1
kind: Deployment
metadata:
  name: router
  labels:
    releasegate.dev/eval-config: router
spec:
  selector:
    matchLabels:
      app: router
  template:
    metadata:
      labels:
        app: router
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
          image: router
          args:
            - --model=whole-word
            - --port=8080
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            tcpSocket: {port: http}
            periodSeconds: 1
          volumeMounts:
            - {name: prompt, mountPath: /etc/prompt}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
