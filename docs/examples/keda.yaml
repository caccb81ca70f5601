# Scales the Deployment chat to the replicas that inferwatch says it needs. The Helm chart makes the same object.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: chat
spec:
  scaleTargetRef: {name: chat}
  # inferwatch sees no demand without a pod, so it cannot scale up from zero.
  minReplicaCount: 1
  maxReplicaCount: 16
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        # KEDA takes one series, and two workers can have the group for a moment. Prometheus may rename the label
        # `namespace`, so this selects by `group`. It leaves out an old sample, and the figure of a process that is
        # not ready or is evaluating nothing.
        query: |-
          max(
            inferwatch_group_replicas_needed{group="llm/chat"}
            unless time() - timestamp(inferwatch_group_replicas_needed{group="llm/chat"}) > 120
            unless on (job, instance) (inferwatch_ready == 0 or increase(inferwatch_rounds_total[3m]) == 0)
          )
        threshold: "1"
        # While inferwatch is away the result is empty. This makes that an error, and the size stays as it is.
        ignoreNullValues: "false"
