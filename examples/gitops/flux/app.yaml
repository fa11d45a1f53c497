apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: support-bot
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./examples/gitops/app
  targetNamespace: shop
  dependsOn:
    - name: support-bot-policy
  interval: 10m
  prune: true
  # Ready once the model has rolled out, and failed as soon as the candidate is Stalled.
  wait: true
  # Must cover the gates, any canary and the rollout.
  timeout: 15m
