# Argo names a revision by a label of its own, so inferwatch needs:
#   [groups]
#   revision = ["rollouts-pod-template-hash"]
#   [console]
#   hosts = ["inferwatch-console.llm"]
#   read_token_file = "/run/secrets/inferwatch/console-read-token"
# With the read token, the gate cannot silence anything.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: inferwatch
spec:
  args:
    - name: model
    - name: namespace
    - name: revision
    - name: token
      valueFrom:
        secretKeyRef: {name: inferwatch, key: console-read-token}
  metrics:
    - name: verdict
      # `too_early` and `unknown` meet neither condition. The analysis is then inconclusive, and the rollout pauses.
      successCondition: result in ["same", "better"]
      failureCondition: result == "worse"
      # A console that is restarting refuses connections. Argo tries again every 10 s, and by default aborts the
      # rollout after four errors in a row. This allows 15 minutes.
      consecutiveErrorLimit: 90
      provider:
        web:
          url: http://inferwatch-console.llm:8080/api/v1/rollout?model={{args.model}}&namespace={{args.namespace}}&revision={{args.revision}}
          headers:
            - {key: Authorization, value: "Bearer {{args.token}}"}
          jsonPath: "{$.verdict}"
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: chat
spec:
  replicas: 4
  # Longer than a pod needs to get a GPU, pull its image and load its model. The default is 600.
  progressDeadlineSeconds: 3600
  selector:
    matchLabels: {app: chat}
  workloadRef: {apiVersion: apps/v1, kind: Deployment, name: chat}
  strategy:
    canary:
      steps:
        - setWeight: 25
        - pause: {duration: 15m} # A verdict takes minutes of traffic after the cold start.
        - analysis:
            templates:
              - templateName: inferwatch
            args:
              - {name: model, value: chat}
              - {name: namespace, value: llm}
              - name: revision
                valueFrom: {podTemplateHashValue: Latest}
