{{/* The prefix of every name. It leaves room for the longest suffix within a Service's 63 characters. */}}
{{- define "inferwatch.fullname" -}}
{{- $ofRelease := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- .Values.fullnameOverride | default $ofRelease | trunc 55 | trimSuffix "-" -}}
{{- end }}

{{- define "inferwatch.serviceAccountName" -}}
{{- .Values.serviceAccount.name | default (include "inferwatch.fullname" .) -}}
{{- end }}

{{/*
The name tells releases apart, in place of the instance label. A Deployment's selector cannot change, and this way
a release named inferwatch has the same selectors as the Kustomize folders.
*/}}
{{- define "inferwatch.selectorLabels" -}}
app.kubernetes.io/name: {{ include "inferwatch.fullname" . }}
{{- end }}

{{- define "inferwatch.labels" -}}
{{ include "inferwatch.selectorLabels" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}
