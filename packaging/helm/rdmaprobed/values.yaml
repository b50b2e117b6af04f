# Build it with `make container`, and push it to your registry.
image: rdmaprobed:latest
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The nodes with RDMA. They run the daemon, and are its peers. Node Feature Discovery sets
# this label. To use others in its place, set it to null.
nodeSelector:
  feature.node.kubernetes.io/rdma.capable: "true"
# The label of a node that names its rack or leaf, such as network.topology.nvidia.com/leaf.
groupLabel: ""
# A node that is tainted or cordoned is still part of the fabric.
tolerations:
  - operator: Exists
priorityClassName: ""

resources:
  requests:
    cpu: 50m
    memory: 128Mi
  # No CPU limit: throttling would show as host delay.
  limits:
    # From an RDMA device plugin, which mounts /dev/infiniband and allows its use. Name one
    # resource for each pool of rails, and set this one to null if it is not yours.
    rdma/hca_shared_devices_a: 1

# More of the daemon's config. The chart sets peer_files, maintenance_files and control.secret_file.
config: {}

# A Secret with the key `secret`. Without one, the chart makes it and keeps it over upgrades.
# `helm template` cannot keep it, so name one if that renders the chart, as under Argo CD.
existingSecret: ""

# A PodMonitor and a PrometheusRule, if the cluster has the Prometheus operator.
# `helm template` leaves them out, unless it is given `--api-versions monitoring.coreos.com/v1`.
prometheus:
  enabled: true
  # What your Prometheus selects them by, such as `release: kube-prometheus-stack`.
  labels: {}
  # Set it if one Prometheus or ruler sees several clusters.
  cluster: ""
  # Where on-call reads docs/triage.md.
  runbookUrl: ""
  # Fields of an alert to replace, or false to leave it out, as in
  # {RdmaLoss: {for: 10m, labels: {severity: critical}}, RdmaCMSetup: false}.
  alerts: {}

# A ConfigMap of dashboards, for Grafana's sidecar.
grafana:
  enabled: true
  labels:
    grafana_dashboard: "1"
  # The UID of the data source that they open on.
  datasource: prometheus
