# Add the entry under `routes` to your own alertmanager.yml; see docs/monitoring.md.
route:
  receiver: on-call
  routes:
    # Each finding is a notification with a key of its own, so acknowledging one hides no other.
    - matchers: [service="rdmaprobed"]
      group_by: [cluster, alertname, id]
      group_wait: 1s
      group_interval: 30s
      repeat_interval: 12h
      routes:
        # A bad rollout strikes many daemons at once, and is one notification.
        - matchers: [alertname=~"RdmaProberSilent|RdmaReloadFailed"]
          group_by: [cluster, alertname]
          group_wait: 30s
          group_interval: 5m

receivers:
  - name: on-call
    # Add your pager here: webhook_configs, pagerduty_configs, email_configs, ...
