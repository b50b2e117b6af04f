# A data source beside your own, which the dashboards and alerts name by its uid.
apiVersion: 1
datasources:
  - name: rdmaprobed-prometheus
    uid: rdmaprobed-prometheus
    type: prometheus
    access: proxy
    url: http://localhost:9090
    jsonData:
      timeInterval: 15s  # the scrape interval
