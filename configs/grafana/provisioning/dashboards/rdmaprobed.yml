apiVersion: 1
providers:
  - name: rdmaprobed
    folder: rdmaprobed
    type: file
    options:
      path: /var/lib/grafana/dashboards/rdmaprobed  # where you put dashboards/*.json
