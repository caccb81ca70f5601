# `watch` runs everything in one pod. `kafka` runs scrapers, workers, a notifier and the console on your Kafka.
layout: watch

# Objects are named after the release, unless this gives another prefix.
fullnameOverride: ""

image:
  # No image is published. Build deploy/Dockerfile, and name the repository that you pushed it to.
  repository: inferwatch
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The tables and keys of inferwatch.toml. A change restarts the pods.
# This becomes a ConfigMap, so secrets are refused here. Name them with the `*_file` keys.
config:
  discovery:
    # Finds llm-d's and KServe's model servers in the release's namespace. Set `selector` or `namespaces` for others,
    # or set this to null if you list the targets or read them from Prometheus.
    kubernetes: {}
  # kafka:
  #   brokers: [kafka-0.kafka:9092]
  # notifiers:
  #   pager:
  #     kind: pagerduty
  #     secret_file: /run/secrets/inferwatch/pagerduty-key

# A Secret of yours. Each of its keys is a file under /run/secrets/inferwatch/. The keys `kafka-password` and
# `console-token` are used without being named. If this is empty, the Secret `inferwatch` is used if it
# exists, or `RELEASE-inferwatch` for a release of another name.
existingSecret: ""

serviceAccount:
  create: true
  # The default is the prefix of the other objects' names.
  name: ""
  annotations: {}
rbac:
  # Lets the account list and watch pods, in the namespaces that `config.discovery.kubernetes` names.
  create: true

# The layout `watch`.
watch:
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  persistence:
    # Without a volume, a new pod has no baselines, history or silences, and open incidents page again.
    enabled: true
    existingClaim: ""
    # The default is the cluster's. Name a class that is not tied to a node, or the pod cannot move.
    storageClassName: ""
    size: 1Gi

# The layout `kafka`.
scrape:
  # Each replica scrapes every target, for redundancy.
  replicaCount: 2
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    # This leaves room for a full buffer.
    limits: {memory: 768Mi}
detect:
  replicaCount: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
notify:
  replicaCount: 1
  resources:
    requests: {cpu: 20m, memory: 96Mi}
    limits: {memory: 256Mi}
console:
  replicaCount: 1
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 1Gi}

# In both layouts the console listens on its pod's loopback, until it has a Service or an Ingress.
# With either, its pod starts only if the Secret has a `console-token`, or the config names a token's file.
service:
  enabled: false
  type: ClusterIP
  port: 8080
  annotations: {}
ingress:
  enabled: false
  className: ""
  annotations: {}
  host: ""
  # The Secret with the host's certificate. If TLS ends elsewhere, set `config.console.url` to the https address.
  tlsSecretName: ""

# These two need the Prometheus Operator. `labels` are those by which your Prometheus selects such objects.
podMonitor:
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

# Scales model servers to the replicas that inferwatch says they need.
keda:
  enabled: false
  # The Prometheus that scrapes inferwatch.
  serverAddress: ""
  # Further settings of KEDA's Prometheus scaler, such as `authModes` or `customHeaders`.
  triggerMetadata: {}
  authenticationRef: {}
  scaledObjects: []
  # - group: llm/chat              # The label `group` of inferwatch_group_replicas_needed.
  #   scaleTargetRef: {name: chat}
  #   maxReplicaCount: 16
  #   minReplicaCount: 1           # Optional, like the rest.
  #   namespace: llm               # The target's. The default is the release's.
  #   advanced: {}                 # As in KEDA's ScaledObject.

# The rest applies to every pod.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  # A new volume belongs to root.
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
