# Kustomize appends a content hash to the ConfigMap's name. Without this it updates only the Deployment's reference.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - kind: ModelCandidate
        path: spec/model/volumes/prompt/configMap/name
