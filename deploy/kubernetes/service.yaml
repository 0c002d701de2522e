apiVersion: v1
kind: Service
metadata:
  name: farcall
spec:
  ports:
    - name: grpc
      port: 9470
      targetPort: grpc
