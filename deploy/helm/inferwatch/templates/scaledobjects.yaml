{{- if .Values.keda.enabled }}
{{- if not .Values.keda.scaledObjects }}
{{- fail "keda.enabled needs an entry in keda.scaledObjects for each workload to scale." }}
{{- end }}
{{- range .Values.keda.scaledObjects }}
{{- $needed := printf "inferwatch_group_replicas_needed{group=%q}" .group }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ quote .scaleTargetRef.name }}
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels:
    {{- include "inferwatch.labels" $ | nindent 4 }}
spec:
  scaleTargetRef:
    {{- toYaml .scaleTargetRef | nindent 4 }}
  minReplicaCount: {{ .minReplicaCount | default 1 }}
  maxReplicaCount: {{ .maxReplicaCount }}
  {{- with .advanced }}
  advanced:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  triggers:
    - type: prometheus
      metricType: AverageValue
      {{- with $.Values.keda.authenticationRef }}
      authenticationRef:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      metadata:
        serverAddress: {{ required "keda.enabled needs keda.serverAddress." $.Values.keda.serverAddress | quote }}
        {{- /*
        KEDA refuses several series, and two workers can have a group for a moment, so this takes the larger figure.
        It leaves out an old sample, and the figure of a process that is not ready or is evaluating nothing.
        */}}
        query: |-
          max(
            {{ $needed }}
            unless time() - timestamp({{ $needed }}) > 120
            unless on (job, instance) (inferwatch_ready == 0 or increase(inferwatch_rounds_total[3m]) == 0)
          )
        threshold: "1"
        {{- /* This makes an empty result an error, on which the size stays as it is. A `fallback` would change it. */}}
        ignoreNullValues: "false"
        {{- with $.Values.keda.triggerMetadata }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- end }}
