# An overlay may change anything except the model fields: `upstream` requires the same model in staging.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
replicas:
  - {name: router, count: 2}
