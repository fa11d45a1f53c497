# The EvalConfig, in the release's namespace, that gates the model. It is not part of this chart.
evalConfig: support-bot
replicas: 1
# Format: name@sha256:...
image: ""
prompt: You are a support assistant. Answer in two sentences at most.
results:
  uri: ""
  sha256: ""
