apiVersion: releasegate.dev/v1alpha1
kind: EvalConfig
metadata:
  name: router
spec:
  riskClass: C0
  target:
    modelFields: [image, "arg:--model", "volume:prompt"]
  dataset:
    uri: configmap://dataset/dataset.csv
    sha256: ca20e5736416954bc2fc15eee5321e277fb960942881489d78503dc2b5c2c156
  collect:
    createCandidates: true
    storage: pvc://evidence/collected
    endpoint: {api: json, output: queue}
  results:
    scorers: [{type: exact}]
  gates:
    passRate: {min: 0.8}
