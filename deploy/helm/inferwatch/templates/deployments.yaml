{{- $fullname := include "inferwatch.fullname" . }}
{{- $secret := .Values.existingSecret | default $fullname }}
{{- $console := .Values.config.console | default dict }}
{{- $checksum := include "inferwatch.config" . | sha256sum }}
{{- $commands := eq .Values.layout "watch" | ternary (list "watch") (list "scrape" "detect" "notify" "console") }}
{{- /* `notify` does not start without a notifier. */}}
{{- range $command := empty .Values.config.notifiers | ternary (without $commands "notify") $commands }}
{{- with $ }}
{{- $own := get .Values $command }}
{{- $isWatch := eq $command "watch" }}
{{- $scrapes := has $command (list "watch" "scrape") }}
{{- $hasConsole := has $command (list "watch" "console") }}
{{- $isExposed := and $hasConsole (include "inferwatch.isConsoleExposed" .) }}
{{- $replicas := $isWatch | ternary 1 $own.replicaCount | int }}
{{- $selector := include "inferwatch.selectorLabels" . | fromYaml | merge (dict "app.kubernetes.io/component" $command) }}
{{- $labels := merge ($hasConsole | ternary (dict "inferwatch/console" "true") dict) $selector }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $fullname }}-{{ $command }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "inferwatch.labels" . | fromYaml | merge dict $labels | toYaml | nindent 4 }}
spec:
  replicas: {{ $replicas }}
  {{- /* Only one `watch` can have the state, and workers or notifiers of two releases or configs must not run together. */}}
  {{- if has $command (list "watch" "detect" "notify") }}
  strategy:
    type: Recreate
  {{- end }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge dict $labels (dict "app.kubernetes.io/instance" .Release.Name) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $scraping := .Values.podMonitor.enabled | ternary dict (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9400") }}
        {{- merge (dict "checksum/config" $checksum) .Values.podAnnotations $scraping | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "inferwatch.serviceAccountName" . }}
      automountServiceAccountToken: {{ and $scrapes (not (empty (include "inferwatch.discoversPods" .))) }}
      {{- /* With service links, the Service inferwatch-console would set INFERWATCH_ variables. */}}
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if gt $replicas 1 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- toYaml $selector | nindent 14 }}
      {{- end }}
      containers:
        - name: inferwatch
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - {{ $command }}
            - --config=/etc/inferwatch/inferwatch.toml
            - --listen=[::]:9400
            - --log-format=json
            {{- if $isWatch }}
            - --state=/var/lib/inferwatch
            - --json
            {{- end }}
            {{- if $hasConsole }}
            - --console={{ if $isExposed }}[::]:{{ end }}8080
            {{- end }}
          ports:
            - {name: health, containerPort: 9400}
            {{- if $isExposed }}
            - {name: console, containerPort: 8080}
            {{- end }}
          env:
            {{- if not (.Values.config.kafka | default dict).password_file }}
            - name: INFERWATCH_KAFKA_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ $secret | quote }}, key: kafka-password, optional: true}
            {{- end }}
            {{- if and $isExposed (not $console.token_file) }}
            - name: INFERWATCH_CONSOLE_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ $secret | quote }}, key: console-token{{ if $console.read_token_file }}, optional: true{{ end }}}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
          resources:
            {{- toYaml $own.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/inferwatch, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/inferwatch, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $isWatch }}
            - {name: state, mountPath: /var/lib/inferwatch}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $fullname }}}
        - name: secrets
          secret: {secretName: {{ $secret | quote }}, optional: {{ empty .Values.existingSecret }}}
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
        {{- if $isWatch }}
        - name: state
          {{- if $own.persistence.enabled }}
          persistentVolumeClaim: {claimName: {{ $own.persistence.existingClaim | default (print $fullname "-watch") | quote }}}
          {{- else }}
          emptyDir: {sizeLimit: {{ $own.persistence.size }}}
          {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- end }}
