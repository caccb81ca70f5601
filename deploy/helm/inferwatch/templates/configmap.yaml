apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "inferwatch.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "inferwatch.labels" . | nindent 4 }}
data:
  inferwatch.toml: |
    {{- include "inferwatch.config" . | trim | nindent 4 }}
