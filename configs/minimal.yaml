# The same file on every node: the four default probes, on every RDMA port.
peers: ["node[1-3]"]
