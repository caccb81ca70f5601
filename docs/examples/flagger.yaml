# Flagger sets no headers, so the token goes in the URL. Use the read token, which cannot silence anything.
# inferwatch needs:
#   [console]
#   hosts = ["inferwatch-console.llm"]
#   read_token_file = "/run/secrets/inferwatch/console-read-token"
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: chat
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: chat}
  # Longer than a pod needs to get a GPU, pull its image and load its model. By default Flagger rolls back after 600.
  # Give the Deployment the same progressDeadlineSeconds, since Flagger also rolls back when that one is exceeded.
  progressDeadlineSeconds: 3600
  service: {port: 8000}
  analysis:
    interval: 1m
    threshold: 5
    stepWeight: 10
    maxWeight: 50
    # While the console is away both hooks fail, which neither promotes, rolls back nor counts towards the threshold.
    webhooks:
      # Holds the promotion until the canary serves as well as the primary, or better.
      - name: inferwatch finds it no worse
        type: confirm-promotion
        url: http://flagger:READ_TOKEN@inferwatch-console.llm:8080/api/v1/rollout/may-promote?model=chat&namespace=llm
      - name: inferwatch finds it worse
        type: rollback
        url: http://flagger:READ_TOKEN@inferwatch-console.llm:8080/api/v1/rollout/must-roll-back?model=chat&namespace=llm
