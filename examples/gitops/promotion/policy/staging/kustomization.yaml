apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - patch: |
      apiVersion: releasegate.dev/v1alpha1
      kind: EvalConfig
      metadata:
        name: router
      spec:
        gates:
          worstSlice: {min: 0.9}
