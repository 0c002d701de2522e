# The server can connect to nothing. Only the namespaces below can connect to it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: farcall
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: farcall
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              farcall-clients: "true"
      ports:
        - port: grpc
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: metrics
