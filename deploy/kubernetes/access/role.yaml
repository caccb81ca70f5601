# `make manifests` writes this file from the chart in deploy/helm/inferwatch.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: inferwatch
  labels:
    app.kubernetes.io/name: inferwatch
rules:
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - list
  - watch
