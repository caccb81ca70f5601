{{- if and .Values.rbac.create (include "inferwatch.discoversPods" .) }}
{{- $namespaces := .Values.config.discovery.kubernetes.namespaces | default (list .Release.Namespace) }}
{{- $isEverywhere := has "*" $namespaces }}
{{- $kind := $isEverywhere | ternary "ClusterRole" "Role" }}
{{- range $namespace := $isEverywhere | ternary (list "*") (uniq $namespaces) }}
{{- with $ }}
{{- /* Outside its own namespace, a release may meet another of the same name. */}}
{{- $name := print (include "inferwatch.fullname" .) (eq $namespace .Release.Namespace | ternary "" (print "-" .Release.Namespace)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- if not $isEverywhere }}
  namespace: {{ quote $namespace }}
  {{- end }}
  labels:
    {{- include "inferwatch.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- if not $isEverywhere }}
  namespace: {{ quote $namespace }}
  {{- end }}
  labels:
    {{- include "inferwatch.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "inferwatch.serviceAccountName" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
{{- end }}
{{- end }}
