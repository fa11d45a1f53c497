# Argo CD runs this hook once the new model's Pods are available, and never for a blocked model.
apiVersion: batch/v1
kind: Job
metadata:
  name: smoke-test
  annotations:
    argocd.argoproj.io/hook: PostSync
spec:
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: client
          image: router
          command:
            - python
            - -c
            - |
              from urllib.request import urlopen
              print(urlopen("http://router", b'{"input": "no invoice yet"}', timeout=10).read().decode())
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
