# Scales the Deployment chat to the replicas that inferwatch says it needs.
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
        # `namespace`, so this selects by `group`.
        query: max(inferwatch_group_replicas_needed{group="llm/chat"})
        threshold: "1"
        # While inferwatch is away the series is absent. This makes that an error, and the size stays as it is.
        ignoreNullValues: "false"
