# `make manifests` writes this file from the chart in deploy/helm/inferwatch.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inferwatch-notify
  labels:
    app.kubernetes.io/component: notify
    app.kubernetes.io/name: inferwatch
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/component: notify
      app.kubernetes.io/name: inferwatch
  template:
    metadata:
      labels:
        app.kubernetes.io/component: notify
        app.kubernetes.io/name: inferwatch
      annotations:
        prometheus.io/port: '9400'
        prometheus.io/scrape: 'true'
    spec:
      serviceAccountName: inferwatch
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        fsGroup: 10001
        runAsGroup: 10001
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: inferwatch
        image: inferwatch:0.1.0
        imagePullPolicy: IfNotPresent
        args:
        - notify
        - --config=/etc/inferwatch/inferwatch.toml
        - --listen=[::]:9400
        - --log-format=json
        ports:
        - name: health
          containerPort: 9400
        env:
        - name: INFERWATCH_KAFKA_PASSWORD
          valueFrom:
            secretKeyRef:
              name: inferwatch
              key: kafka-password
              optional: true
        startupProbe:
          httpGet:
            path: /healthz
            port: health
          periodSeconds: 2
          failureThreshold: 60
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
          timeoutSeconds: 5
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
        volumeMounts:
        - name: config
          mountPath: /etc/inferwatch
          readOnly: true
        - name: secrets
          mountPath: /run/secrets/inferwatch
          readOnly: true
        - name: tmp
          mountPath: /tmp
      volumes:
      - name: config
        configMap:
          name: inferwatch
      - name: secrets
        secret:
          secretName: inferwatch
          optional: true
      - name: tmp
        emptyDir:
          sizeLimit: 256Mi
