# Every node's daemon. Prometheus rereads this file when it changes.
- targets: ["node1:14791", "node2:14791", "node3:14791"]
