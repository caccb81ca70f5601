# `make manifests` writes this file from the chart in deploy/helm/inferwatch.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: inferwatch
  labels:
    app.kubernetes.io/name: inferwatch
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: inferwatch
subjects:
- kind: ServiceAccount
  name: inferwatch
