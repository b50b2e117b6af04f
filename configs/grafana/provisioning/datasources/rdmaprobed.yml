# Leave this out if Grafana already has the data source; see docs/monitoring.md.
apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus  # the alerts name it
    type: prometheus
    access: proxy
    url: http://localhost:9090
    jsonData:
      timeInterval: 15s  # the scrape interval
