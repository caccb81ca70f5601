{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "inferwatch.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "inferwatch.labels" . | fromYaml | merge dict .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "inferwatch.selectorLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: health
      interval: {{ .Values.podMonitor.interval }}
      {{- /* The labels `namespace` and `pod` of inferwatch's series are those of the model servers. */}}
      honorLabels: true
      {{- /* The alert InferwatchDown finds its targets by the job's name. */}}
      relabelings:
        - {action: replace, targetLabel: job, replacement: inferwatch}
{{- end }}
