# A tour of the settings; docs/reference/configuration.md is the reference.
# Only peers or peer_files is needed. Every node can use the same file.

# node: gpu001    # by default, the peer that matches this host's name or address

peers:
  - gpu[001-008]                      # a host list; each name is also the address
  - {name: "st[1-4]", group: r7}      # a group shares leaf switches
  - {name: "io[1-2]", address: "192.0.2.[21-22]", group: r7}
  - {name: gw, address: "[2001:db8::9]:14800"}

# More peers, from files that are watched: Prometheus file_sd, or a host list on each line.
peer_files: []                        # such as [/etc/prometheus/targets/nodes.json]
# These nodes are still probed, and page nobody. A missing file is an empty one.
maintenance_files: [/etc/rdmaprobed/drained]

mesh:
  fanout: 16                          # peers that each node probes, or all
  group_label: rack                   # the file_sd label that names a group

control:
  listen: ":14792"                    # for peers; its port is also their default
  cm_port: 14793                      # for rdma_cm, and for tcp rails
  secret_file: ""                     # set it, and peers must prove a secret from that file

# Ports that are not rails, when there is no list of rails: devices or interfaces.
discovery:
  exclude: []                         # such as ["mlx5_[8-9]", "eno*"]

topology:
  files: []                           # Slurm's topology, ibnetdiscover's output, or address,switch,port
  lldp: auto                          # or off
  trace: auto                         # or off

# Without this list, every RDMA port is a rail. Rails pair across nodes by name.
rails:
  - name: rail0
    device: mlx5_0                    # "mlx5_[0-7]" would make eight, named as in "rail[0-7]"
    port: 1
  - name: rail1                       # one name may be other hardware on other nodes
    nodes: gpu[001-008]
    pci: "0000:3b:00.0"
    subnet: 198.51.100.0/24           # which of the port's addresses to use
    mtu: 4096
    connect: exchange
    dscp: 46                          # overrides defaults; a probe overrides this
  - name: rail1
    nodes: st[1-4],io[1-2],gw
    interface: ib0
    pkey: 0x8001
    service_level: 1
  - name: base                        # shows whether a fault is RDMA's alone
    transport: tcp
    rate: 10Gbit
  - name: ofi                         # the way that MPI takes
    transport: fabric
    provider: verbs
    nodes: io[1-2],gw

# Each key applies to the probes that have a use for it.
defaults:
  dscp: 26
  timeout: 2s
  ack_timeout: 14                     # 4.096 µs × 2^14, about 67 ms
  retry_count: 6
  rails: [rail0, rail1]

# A list here replaces the four default probes, which the first four repeat.
probes:
  - {name: small, kind: latency, op: write, size: 64, samples: 5, interval: 1s}
  - {name: large, kind: latency, op: read, size: 4KiB, samples: 1, interval: 1s}
  - {name: bandwidth, kind: bandwidth, op: write, size: 64KiB, bytes: 32MiB, max_duration: 100ms, interval: 2m}
  - {name: cm, kind: cm, connections: 1, interval: 1m}
  - &pingpong
    name: pingpong
    kind: latency
    op: send
    wait: event                       # never spin
    inline: 128
    stall_threshold: 2ms
    interval: 5s
  - <<: *pingpong
    name: baseline
    rails: [base, ofi]
  - name: spines
    kind: latency
    cross_rail: true                  # to another rail of the peer
    paths: 4                          # four stable ECMP routes
    interval: 10s
  - name: integrity
    kind: bandwidth
    op: read
    qps: 2
    depth: 32
    post_list: 8
    read_depth: 16
    verify: true
    interval: 30m

limits:
  bandwidth_share: 0.1%               # of a rail's rate, averaged; 0 allows no transfer
  busy_share: 30%                     # no transfer while the port carries more
  qps_per_rail: 1024                  # both directions together
  memory_per_rail: 256MiB             # held for the links of other nodes
  qps_per_peer: 512                   # of those two, what one other node may hold
  memory_per_peer: 128MiB
  cm_per_second: 10

metrics:
  histograms: both                    # or native, or classic
  scope: auto                         # or peer, or rail
  buckets:                            # upper bounds of the classic histograms
    latency: [2us, 4us, 8us, 16us, 32us, 100us, 1ms, 10ms, 100ms, 2.5s]
    bandwidth: [1Gbit, 10Gbit, 50Gbit, 100Gbit, 200Gbit, 400Gbit]
    cm: [1ms, 5ms, 25ms, 100ms, 500ms, 2.5s]

history:
  # directory: /var/lib/rdmaprobed    # by default $STATE_DIRECTORY, which systemd sets; "" is memory only
  retention: 14d                      # at least 1h
  max_size: 256MiB                    # for each node; at least 4MiB
