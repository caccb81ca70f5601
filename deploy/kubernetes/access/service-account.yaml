# `make manifests` writes this file from the chart in deploy/helm/inferwatch.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: inferwatch
  labels:
    app.kubernetes.io/name: inferwatch
