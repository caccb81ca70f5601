# `make manifests` writes this file from the chart in deploy/helm/inferwatch.
# It opens the console to the cluster, and needs `console-token` in the Secret `inferwatch`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- service.yaml
patches:
- target:
    kind: Deployment
    labelSelector: inferwatch/console=true
  patch: |
    - op: add
      path: /spec/template/spec/containers/0/args/-
      value: --console=[::]:8080
    - op: add
      path: /spec/template/spec/containers/0/ports/-
      value:
        name: console
        containerPort: 8080
    - op: add
      path: /spec/template/spec/containers/0/env/-
      value:
        name: INFERWATCH_CONSOLE_TOKEN
        valueFrom:
          secretKeyRef:
            name: inferwatch
            key: console-token
