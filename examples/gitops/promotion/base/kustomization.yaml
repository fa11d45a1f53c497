# There is no ModelCandidate: the operator creates it. A release changes one line of this directory.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - smoke-test.yaml
images:
  - name: router
    newName: registry.example.com/router
    digest: sha256:111111111111111111111111111111111111111111111111111111111111111a
configMapGenerator:
  - name: prompt
    files: [prompt.txt]
    options: {immutable: true}  # required of a ConfigMap that is a model field
