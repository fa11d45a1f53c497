apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - evalconfig.yaml
configMapGenerator:
  - name: dataset
    files: [dataset.csv]
    options: {disableNameSuffixHash: true}  # the EvalConfig pins the content by sha256
