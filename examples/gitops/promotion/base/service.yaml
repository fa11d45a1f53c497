apiVersion: v1
kind: Service
metadata:
  name: router
spec:
  selector:
    app: router
  ports:
    - {name: http, port: 80, targetPort: 8080}
