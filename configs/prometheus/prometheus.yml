# Add these rule files and jobs to your own prometheus.yml; see docs/monitoring.md.
# With several clusters, repeat the jobs, and give all targets of each a label `cluster`.
rule_files:
  - rules/links.yml
  - rules/fleet.yml
  - rules/alerts.yml  # leave out if Grafana raises the alerts

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["localhost:9093"]

scrape_configs:
  # The findings, which the alerts need. Name two or three nodes, in different racks.
  - job_name: rdmaprobed-fleet
    metrics_path: /metrics/fleet
    scrape_interval: 10s
    honor_labels: true  # a finding's node is not the target's
    static_configs:
      - targets: ["node1:14791", "node2:14791", "node3:14791"]

  # Every node's links, for the dashboards. Any daemon lists the nodes.
  - job_name: rdmaprobed
    scrape_interval: 15s
    http_sd_configs:
      - url: http://node1:14791/api/v1/targets
      - url: http://node2:14791/api/v1/targets

  # node_exporter, for port counters. Leave it out if you scrape that already.
  - job_name: rdmaprobed-node-exporter
    http_sd_configs:
      - url: http://node1:14791/api/v1/targets?port=9100
