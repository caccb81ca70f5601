# `make manifests` writes this file from the chart in deploy/helm/inferwatch.
apiVersion: v1
kind: Service
metadata:
  name: inferwatch-console
  labels:
    app.kubernetes.io/name: inferwatch
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: inferwatch
    inferwatch/console: 'true'
  publishNotReadyAddresses: true
  ports:
  - name: console
    port: 8080
    targetPort: console
