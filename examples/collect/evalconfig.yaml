apiVersion: releasegate.dev/v1alpha1
kind: EvalConfig
metadata:
  name: digits
spec:
  riskClass: C1
  target:
    modelFields: [image]
  # Rows of id, pixels, expected and slice. The demo adds its sha256, as `releasegate pin` would.
  dataset: {uri: "configmap://dataset/digits.jsonl"}
  collect:
    storage: pvc://evidence/collected
    concurrency: 4
    stopEarly: false  # requests are cheap here, so measure every slice of a failing model too
    endpoint:  # omit this block for vLLM or llama.cpp
      api: json
      body: {pixels: "{{pixels}}"}
      output: digit
  results:
    scorers: [{type: exact}]
  gates:
    passRate: {min: 0.9}
    worstSlice: {min: 0.85}
    regression: {tolerance: 0.02}
