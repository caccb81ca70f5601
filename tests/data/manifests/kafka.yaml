apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: inferwatch
  name: inferwatch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: inferwatch
  name: inferwatch
rules:
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: inferwatch
  name: inferwatch
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: inferwatch
subjects:
- kind: ServiceAccount
  name: inferwatch
---
apiVersion: v1
data:
  inferwatch.toml: |
    [kafka]
    brokers = ["kafka:9092"]

    [discovery.kubernetes]
    selector = "llm-d.ai/role" # Which pods of this namespace are model servers.

    [console]
    url = "http://localhost:8080" # Where the links in pages lead. This is for `kubectl port-forward`.

    [notifiers.alertmanager]
    kind = "alertmanager"
    # Each replica, never a Service in front of several: they do not pass alerts on.
    url = ["http://alertmanager-main-0.alertmanager-operated.monitoring:9093"]
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: inferwatch
  name: inferwatch-8hgk5b7thk
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/name: inferwatch
    inferwatch/console: "true"
  name: inferwatch-console
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: console
      app.kubernetes.io/name: inferwatch
  template:
    metadata:
      annotations:
        prometheus.io/port: "9400"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/component: console
        app.kubernetes.io/name: inferwatch
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - console
        - --config=/etc/inferwatch/inferwatch.toml
        - --console=8080
        - --listen=0.0.0.0:9400
        - --log-format=json
        env:
        - name: INFERWATCH_KAFKA_PASSWORD
          valueFrom:
            secretKeyRef:
              key: kafka-password
              name: inferwatch
              optional: true
        image: inferwatch:0.1.0
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
          timeoutSeconds: 5
        name: inferwatch
        ports:
        - containerPort: 9400
          name: health
        readinessProbe:
          httpGet:
            path: /readyz
            port: health
          timeoutSeconds: 5
        resources:
          limits:
            memory: 1Gi
          requests:
            cpu: 50m
            memory: 192Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 60
          httpGet:
            path: /healthz
            port: health
          periodSeconds: 2
        volumeMounts:
        - mountPath: /etc/inferwatch
          name: config
          readOnly: true
        - mountPath: /run/secrets/inferwatch
          name: secrets
          readOnly: true
        - mountPath: /tmp
          name: tmp
      enableServiceLinks: false
      securityContext:
        runAsGroup: 10001
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      volumes:
      - configMap:
          name: inferwatch-8hgk5b7thk
        name: config
      - name: secrets
        secret:
          optional: true
          secretName: inferwatch
      - emptyDir:
          sizeLimit: 256Mi
        name: tmp
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/name: inferwatch
  name: inferwatch-detect
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: detect
      app.kubernetes.io/name: inferwatch
  template:
    metadata:
      annotations:
        prometheus.io/port: "9400"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/component: detect
        app.kubernetes.io/name: inferwatch
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - detect
        - --config=/etc/inferwatch/inferwatch.toml
        - --listen=0.0.0.0:9400
        - --log-format=json
        env:
        - name: INFERWATCH_KAFKA_PASSWORD
          valueFrom:
            secretKeyRef:
              key: kafka-password
              name: inferwatch
              optional: true
        image: inferwatch:0.1.0
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
          timeoutSeconds: 5
        name: inferwatch
        ports:
        - containerPort: 9400
          name: health
        readinessProbe:
          httpGet:
            path: /readyz
            port: health
          timeoutSeconds: 5
        resources:
          limits:
            memory: 1Gi
          requests:
            cpu: 100m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 60
          httpGet:
            path: /healthz
            port: health
          periodSeconds: 2
        volumeMounts:
        - mountPath: /etc/inferwatch
          name: config
          readOnly: true
        - mountPath: /run/secrets/inferwatch
          name: secrets
          readOnly: true
        - mountPath: /tmp
          name: tmp
      enableServiceLinks: false
      securityContext:
        runAsGroup: 10001
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: detect
            app.kubernetes.io/name: inferwatch
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - configMap:
          name: inferwatch-8hgk5b7thk
        name: config
      - name: secrets
        secret:
          optional: true
          secretName: inferwatch
      - emptyDir:
          sizeLimit: 256Mi
        name: tmp
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/name: inferwatch
  name: inferwatch-notify
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: notify
      app.kubernetes.io/name: inferwatch
  strategy:
    type: Recreate
  template:
    metadata:
      annotations:
        prometheus.io/port: "9400"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/component: notify
        app.kubernetes.io/name: inferwatch
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - notify
        - --config=/etc/inferwatch/inferwatch.toml
        - --listen=0.0.0.0:9400
        - --log-format=json
        env:
        - name: INFERWATCH_KAFKA_PASSWORD
          valueFrom:
            secretKeyRef:
              key: kafka-password
              name: inferwatch
              optional: true
        image: inferwatch:0.1.0
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
          timeoutSeconds: 5
        name: inferwatch
        ports:
        - containerPort: 9400
          name: health
        readinessProbe:
          httpGet:
            path: /readyz
            port: health
          timeoutSeconds: 5
        resources:
          limits:
            memory: 256Mi
          requests:
            cpu: 20m
            memory: 96Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 60
          httpGet:
            path: /healthz
            port: health
          periodSeconds: 2
        volumeMounts:
        - mountPath: /etc/inferwatch
          name: config
          readOnly: true
        - mountPath: /run/secrets/inferwatch
          name: secrets
          readOnly: true
        - mountPath: /tmp
          name: tmp
      enableServiceLinks: false
      securityContext:
        runAsGroup: 10001
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      volumes:
      - configMap:
          name: inferwatch-8hgk5b7thk
        name: config
      - name: secrets
        secret:
          optional: true
          secretName: inferwatch
      - emptyDir:
          sizeLimit: 256Mi
        name: tmp
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/name: inferwatch
  name: inferwatch-scrape
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: scrape
      app.kubernetes.io/name: inferwatch
  template:
    metadata:
      annotations:
        prometheus.io/port: "9400"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/component: scrape
        app.kubernetes.io/name: inferwatch
    spec:
      automountServiceAccountToken: true
      containers:
      - args:
        - scrape
        - --config=/etc/inferwatch/inferwatch.toml
        - --listen=0.0.0.0:9400
        - --log-format=json
        env:
        - name: INFERWATCH_KAFKA_PASSWORD
          valueFrom:
            secretKeyRef:
              key: kafka-password
              name: inferwatch
              optional: true
        image: inferwatch:0.1.0
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
          timeoutSeconds: 5
        name: inferwatch
        ports:
        - containerPort: 9400
          name: health
        readinessProbe:
          httpGet:
            path: /readyz
            port: health
          timeoutSeconds: 5
        resources:
          limits:
            memory: 768Mi
          requests:
            cpu: 100m
            memory: 192Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 60
          httpGet:
            path: /healthz
            port: health
          periodSeconds: 2
        volumeMounts:
        - mountPath: /etc/inferwatch
          name: config
          readOnly: true
        - mountPath: /run/secrets/inferwatch
          name: secrets
          readOnly: true
        - mountPath: /tmp
          name: tmp
      enableServiceLinks: false
      securityContext:
        runAsGroup: 10001
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: inferwatch
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: scrape
            app.kubernetes.io/name: inferwatch
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - configMap:
          name: inferwatch-8hgk5b7thk
        name: config
      - name: secrets
        secret:
          optional: true
          secretName: inferwatch
      - emptyDir:
          sizeLimit: 256Mi
        name: tmp
