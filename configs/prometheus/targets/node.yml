# Every node's node_exporter, under the same host names as in rdmaprobed.yml.
- targets: ["node1:9100", "node2:9100", "node3:9100"]
