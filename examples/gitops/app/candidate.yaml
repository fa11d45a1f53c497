# A release is one commit that changes the image or the prompt, and its evidence.
apiVersion: releasegate.dev/v1alpha1
kind: ModelCandidate
metadata:
  name: support-bot
spec:
  evalConfig: support-bot
  deployment: support-bot
  model:
    image: registry.example.com/support-bot@sha256:111111111111111111111111111111111111111111111111111111111111111a
    volumes:
      prompt:
        configMap: {name: prompt}
  evidence:
    results:
      uri: s3://evals/support-bot/v7.csv
      sha256: 222222222222222222222222222222222222222222222222222222222222222b
