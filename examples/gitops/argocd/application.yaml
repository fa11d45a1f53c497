# The EvalConfig is in a separate Application, owned by the platform team, with the path examples/gitops/policy.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: support-bot
  namespace: argocd
  annotations:
    # The diff then includes what admission writes, so a canary's route weights are not drift.
    argocd.argoproj.io/compare-options: ServerSideDiff=true,IncludeMutationWebhook=true
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/models.git
    targetRevision: main
    path: examples/gitops/app
  destination:
    server: https://kubernetes.default.svc
    namespace: shop
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions:
      # The server-side diff detects a removed field only if the field was applied server-side.
      - ServerSideApply=true
      # Do not add PruneLast=true: after `releasegate rollback`, the selfHeal sync would be retried forever,
      # and would apply only the Deployment of each later commit.
    # A blocked model fails the sync. Each retry applies the newest commit, such as a revert, and the retry
    # after a late release runs the hooks. With Force=true,Replace=true set `limit: 0`, because each retry
    # would delete the Deployment's Pods.
    retry:
      limit: -1
      refresh: true
      backoff: {duration: 5s, factor: 1}
