# Owned by the platform team, and separate from app/, so that a model's commit cannot loosen its own gate.
apiVersion: releasegate.dev/v1alpha1
kind: EvalConfig
metadata:
  name: support-bot
spec:
  riskClass: C1
  target:
    modelFields: [image, "volume:prompt"]
  gates:
    passRate: {min: 0.9}
