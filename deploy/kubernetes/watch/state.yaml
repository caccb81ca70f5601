# `make manifests` writes this file from the chart in deploy/helm/inferwatch.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: inferwatch-watch
  labels:
    app.kubernetes.io/name: inferwatch
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 1Gi
