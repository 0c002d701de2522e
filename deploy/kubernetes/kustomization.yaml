# A base: see docs/deploy.md for the secret that it needs, and for naming your image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: farcall
    includeSelectors: true
resources:
  - deployment.yaml
  - network-policy.yaml
  - service.yaml
