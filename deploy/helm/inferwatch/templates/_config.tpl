{{/* Each of these two is "true" or empty. */}}
{{- define "inferwatch.isConsoleExposed" -}}
{{- if or .Values.service.enabled .Values.ingress.enabled }}true{{ end -}}
{{- end }}

{{- define "inferwatch.discoversPods" -}}
{{- if kindIs "map" (.Values.config.discovery | default dict).kubernetes }}true{{ end -}}
{{- end }}

{{/* The text of inferwatch.toml: `config`, with the console's address and names filled in. */}}
{{- define "inferwatch.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- if and (eq .Values.layout "kafka") (not ($config.kafka | default dict).brokers) -}}
  {{- fail "The layout kafka needs config.kafka.brokers." -}}
{{- end -}}
{{- include "inferwatch.refuseSecrets" (dict "path" "config" "value" $config) -}}

{{- $console := $config.console | default dict -}}
{{- $hosts := $console.hosts | default list -}}
{{- $url := "http://localhost:8080" -}}
{{- if include "inferwatch.isConsoleExposed" . -}}
  {{- $name := printf "%s-console" (include "inferwatch.fullname" .) -}}
  {{- $qualified := printf "%s.%s" $name .Release.Namespace -}}
  {{- $hosts = concat $hosts (list $name $qualified (print $qualified ".svc") (print $qualified ".svc.cluster.local")) -}}
{{- end -}}
{{- if .Values.ingress.enabled -}}
  {{- $hosts = append $hosts (required "An Ingress needs ingress.host." .Values.ingress.host) -}}
  {{- $url = printf "%s://%s" (empty .Values.ingress.tlsSecretName | ternary "http" "https") .Values.ingress.host -}}
{{- end -}}
{{- $_ := set $config "console" (merge (dict "hosts" (uniq $hosts)) $console (dict "url" $url)) -}}

{{- range $name, $table := $config -}}
  {{- if not (kindIs "invalid" $table) -}}
    {{- printf "%s = %s\n" (toJson $name) (include "inferwatch.tomlValue" $table) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/*
A value as inline TOML. Helm's toToml writes the number 5 as 5.0, which inferwatch refuses where it needs an integer.
TOML has no null, so a key that is null is left out.
*/}}
{{- define "inferwatch.tomlValue" -}}
{{- $items := list -}}
{{- if kindIs "map" . -}}
  {{- range $key, $value := . -}}
    {{- if not (kindIs "invalid" $value) -}}
      {{- $items = append $items (printf "%s = %s" (toJson $key) (include "inferwatch.tomlValue" $value)) -}}
    {{- end -}}
  {{- end -}}
  {{- printf "{%s}" (join ", " $items) -}}
{{- else if kindIs "slice" . -}}
  {{- range . -}}
    {{- $items = append $items (include "inferwatch.tomlValue" .) -}}
  {{- end -}}
  {{- printf "[%s]" (join ", " $items) -}}
{{- else -}}
  {{- toRawJson . -}}
{{- end -}}
{{- end }}

{{/* Fails if `value`, or anything in it, is a secret. The message has its `path` and never the secret. */}}
{{- define "inferwatch.refuseSecrets" -}}
{{- $path := .path -}}
{{- if kindIs "map" .value -}}
  {{- $isSlack := eq (toString .value.kind) "slack" -}}
  {{- range $key, $value := omit .value "labels" -}}
    {{- $isSecret := or (has $key (list "token" "read_token" "bearer_token" "password" "secret")) (and $isSlack (eq $key "url")) -}}
    {{- if and $isSecret $value (not (kindIs "map" $value)) -}}
      {{- fail (printf "%s.%s would put a secret in a ConfigMap. Put it in the Secret, and set %s_file to /run/secrets/inferwatch/KEY." $path $key $key) -}}
    {{- end -}}
    {{- include "inferwatch.refuseSecrets" (dict "path" (printf "%s.%s" $path $key) "value" $value) -}}
  {{- end -}}
{{- else if kindIs "slice" .value -}}
  {{- range $index, $value := .value -}}
    {{- include "inferwatch.refuseSecrets" (dict "path" (printf "%s[%d]" $path $index) "value" $value) -}}
  {{- end -}}
{{- else if regexMatch "^(\\w+://[^/?#]+|[^/?#:\\s]+:[^/?#\\s]+)@[^/?#]" (toString .value) -}}
  {{- fail (printf "%s has a login in its URL, which would be in a ConfigMap. Put the password or the URL in the Secret, and name it with a *_file key." $path) -}}
{{- end -}}
{{- end }}
