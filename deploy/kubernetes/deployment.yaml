apiVersion: apps/v1
kind: Deployment
metadata:
  name: farcall
spec:
  replicas: 1
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The server drains for 25 s.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 9470
        runAsGroup: 9470
        fsGroup: 9470
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: server
          image: farcall
          # The server's own defaults follow the container's memory. They cannot see the pod's
          # limit on processes, or its share of the disk.
          args:
            - --metrics=0.0.0.0:9471
            - --max-processes=512
            - --max-cache=4GiB
            - --max-disk=2GiB
          ports:
            - name: grpc
              containerPort: 9470
            - name: metrics
              containerPort: 9471
          # Equal and whole, so that a node with the static CPU policy gives it cores of its own.
          resources:
            requests: {cpu: "2", memory: 4Gi, ephemeral-storage: 12Gi}
            limits: {cpu: "2", memory: 4Gi, ephemeral-storage: 12Gi}
          # The kubelet's own gRPC probe does not speak TLS.
          readinessProbe:
            exec:
              command: [farcall-server, --probe, --credentials, /etc/farcall/credentials]
            periodSeconds: 10
            timeoutSeconds: 5
          livenessProbe:
            exec:
              command: [farcall-server, --probe, --credentials, /etc/farcall/credentials]
            periodSeconds: 30
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: credentials
              mountPath: /etc/farcall/credentials
              readOnly: true
            - name: cache
              mountPath: /var/cache/farcall
      volumes:
        - name: credentials
          secret:
            secretName: farcall-credentials
            defaultMode: 288 # Octal 440.
        - name: cache
          emptyDir: {}
