# Set the peers, the image and the RDMA resource, then: kubectl apply -f rdmaprobed.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: rdmaprobed
  labels:
    # The stricter levels forbid hostNetwork, hostPath and IPC_LOCK.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: rdmaprobed
  namespace: rdmaprobed
data:
  rdmaprobed.yaml: |
    peers: ["node[1-3]"]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rdmaprobed
  namespace: rdmaprobed
  labels:
    app.kubernetes.io/name: rdmaprobed
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rdmaprobed
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rdmaprobed
    spec:
      # The pod takes the node's name, addresses and resolver.
      hostNetwork: true
      dnsPolicy: Default
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      # A node that is tainted or cordoned is still part of the fabric.
      tolerations:
        - operator: Exists
      containers:
        - name: rdmaprobed
          image: rdmaprobed:latest
          imagePullPolicy: IfNotPresent
          args: [--config.file=/etc/rdmaprobed/rdmaprobed.yaml, --log.format=json]
          env:
            - {name: STATE_DIRECTORY, value: /var/lib/rdmaprobed}
          ports:
            - {name: metrics, containerPort: 14791}
            - {name: control, containerPort: 14792}
            - {name: cm, containerPort: 14793}
          livenessProbe:
            httpGet: {path: /-/healthy, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /-/ready, port: metrics}
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
            # No CPU limit: throttling would show as host delay.
            limits:
              # From an RDMA device plugin, which mounts /dev/infiniband and allows
              # its use. A hostPath volume would do only the first. Name one
              # resource for each pool of rails.
              rdma/hca_shared_devices_a: 1
          securityContext:
            # Kubernetes gives an added capability to user 0 alone.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [IPC_LOCK]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - {name: config, mountPath: /etc/rdmaprobed, readOnly: true}
            - {name: history, mountPath: /var/lib/rdmaprobed}
      volumes:
        - name: config
          configMap:
            name: rdmaprobed
        # The history outlives the pod. User 0 must own the directory, as the pod cannot override its mode.
        - name: history
          hostPath:
            path: /var/lib/rdmaprobed
            type: DirectoryOrCreate
