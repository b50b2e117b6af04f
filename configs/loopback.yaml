# The daemon probes itself over TCP. This runs on any Linux host, without RDMA.
node: loopback
peers:
  - {name: loopback, address: 127.0.0.1}
control:
  listen: 127.0.0.1:14792
rails:
  - {name: tcp, transport: tcp}
