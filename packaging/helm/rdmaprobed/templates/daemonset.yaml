apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "rdmaprobed.labels" (list . "daemon") | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "rdmaprobed.labels" (list . "daemon") | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels: {{- include "rdmaprobed.labels" (list . "daemon") | nindent 8 }}
      annotations:
        # A new config replaces the pods. New peers do not.
        checksum/config: {{ include "rdmaprobed.config" . | sha256sum | quote }}
    spec:
      # The pod takes the node's name, addresses and resolver.
      hostNetwork: true
      dnsPolicy: Default
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      nodeSelector: {{ include "rdmaprobed.nodeSelector" . }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              # An open device keeps its driver from being unloaded, so the pod
              # leaves while NVIDIA's network operator replaces that.
              - matchExpressions:
                  - {key: network.nvidia.com/operator.mofed.wait, operator: NotIn, values: ["true"]}
      containers:
        - name: rdmaprobed
          image: {{ quote .Values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args: [--log.format=json]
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
          resources: {{ toJson .Values.resources }}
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
            - {name: peers, mountPath: /etc/rdmaprobed-peers, readOnly: true}
            - {name: secret, mountPath: /etc/rdmaprobed-secret, readOnly: true}
            - {name: history, mountPath: /var/lib/rdmaprobed}
      volumes:
        - name: config
          configMap:
            name: {{ .Release.Name }}-config
        # Naming the keys makes the pod wait until they are written.
        - name: peers
          configMap:
            name: {{ .Release.Name }}-peers
            items:
              - {key: peers.json, path: peers.json}
              - {key: maintenance, path: maintenance}
        - name: secret
          secret:
            secretName: {{ .Values.existingSecret | default (printf "%s-secret" .Release.Name) }}
            defaultMode: 256  # 0400
        # The history outlives the pod. User 0 must own the directory, as the pod cannot override its mode.
        - name: history
          hostPath:
            path: /var/lib/rdmaprobed
            type: DirectoryOrCreate
