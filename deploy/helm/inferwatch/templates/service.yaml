{{- if include "inferwatch.isConsoleExposed" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "inferwatch.fullname" . }}-console
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "inferwatch.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "inferwatch.selectorLabels" . | nindent 4 }}
    inferwatch/console: "true"
  {{- /* A console that is not ready says why, which is when people need it. */}}
  publishNotReadyAddresses: true
  ports:
    - {name: console, port: {{ .Values.service.port }}, targetPort: console}
{{- end }}
