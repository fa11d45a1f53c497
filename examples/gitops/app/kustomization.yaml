apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - candidate.yaml
configMapGenerator:
  - name: prompt
    files: [prompt.txt]
    options: {immutable: true}  # required of a ConfigMap that is a model field
configurations:
  - name-reference.yaml
secretGenerator:
  - name: credentials
    literals: [API_KEY=placeholder]  # encrypt real values, for example with SOPS
    options:
      # releasegate has no access to Secrets, so it cannot retain the one that the incumbent or a rollback needs.
      annotations:
        argocd.argoproj.io/sync-options: Prune=false
        argocd.argoproj.io/compare-options: IgnoreExtraneous
        kustomize.toolkit.fluxcd.io/prune: disabled
# The image is written once, in the candidate, so the two cannot disagree.
replacements:
  - source: {kind: ModelCandidate, fieldPath: spec.model.image}
    targets:
      - select: {kind: Deployment}
        fieldPaths: ["spec.template.spec.containers.[name=server].image"]
