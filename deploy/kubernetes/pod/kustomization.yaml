# What every object and pod of inferwatch has. Patches that you add here apply to both folders.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
labels:
  - pairs: {app.kubernetes.io/name: inferwatch}
    includeSelectors: true
