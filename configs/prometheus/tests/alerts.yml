# The text of notifications: promtool test rules alerts.yml
# When each alert fires is tested in tools/monitoring.
rule_files: [../rules/alerts.yml]
evaluation_interval: 10s
tests:
  - interval: 10s
    input_series:
      - series: >-
          rdmaprobe_finding{instance="a", id="1", scope="rail", symptom="down", node="gpu7", rail="mlx5_3",
          place="gpu7 mlx5_3", switch="{{ .Value }} $labels\\n", port="swp7"}
        values: 1x9
      - series: >-
          rdmaprobe_finding{instance="a", cluster="east", id="2", scope="rail", symptom="loss", node="gpu8",
          place="gpu8 mlx5_0", cause="cable_errors", remedy="for the data centre: replace the cable"}
        values: 1x9
      - series: >-
          rdmaprobe_finding{instance="a", id="3", scope="cable", symptom="bandwidth", switch="leaf2",
          place="cable leaf2 swp49 <-> spine1 swp2"}
        values: 1x9
      - series: >-
          rdmaprobe_finding{instance="a", id="4", scope="daemon", symptom="config", node="gpu9",
          place="the daemon on gpu9"}
        values: 1x40
    alert_rule_test:
      - alertname: RdmaDown
        eval_time: 1m
        exp_alerts:
          - exp_labels:
              {id: "1", scope: rail, symptom: down, node: gpu7, rail: mlx5_3, place: gpu7 mlx5_3,
               switch: '{{ .Value }} $labels\n', port: swp7, service: rdmaprobed, severity: critical}
            exp_annotations:
              summary: 'gpu7 mlx5_3, on switch {{ .Value }} $labels\n port swp7, is down'
              description: >-
                Jobs that use it fail with retry errors. Drain gpu7, and have its NIC, cable and switch port checked.
                Run: rdmaprobed diagnose --nodes gpu7 --since 30m
              runbook_url: file:///usr/share/doc/rdmaprobed/docs/triage.md#rdmadown
      - alertname: RdmaLoss
        eval_time: 1m
        exp_alerts:
          - exp_labels:
              {cluster: east, id: "2", scope: rail, symptom: loss, node: gpu8, place: gpu8 mlx5_0, cause: cable_errors,
               remedy: "for the data centre: replace the cable", service: rdmaprobed, severity: warning}
            exp_annotations:
              summary: "east: gpu8 mlx5_0 loses packets (cable_errors)"
              description: >-
                Jobs that use it stall on retransmissions. Remedy: for the data centre: replace the cable.
                Run: rdmaprobed diagnose --nodes gpu8 --since 30m
              runbook_url: file:///usr/share/doc/rdmaprobed/docs/triage.md#rdmaloss
      - alertname: RdmaBandwidth
        eval_time: 1m
        exp_alerts:
          - exp_labels:
              {id: "3", scope: cable, symptom: bandwidth, switch: leaf2, place: cable leaf2 swp49 <-> spine1 swp2,
               service: rdmaprobed, severity: warning}
            exp_annotations:
              summary: cable leaf2 swp49 <-> spine1 swp2 is short of bandwidth
              description: >-
                Collectives that use it run at its pace. Call the network team. Run: rdmaprobed diagnose --since 30m
              runbook_url: file:///usr/share/doc/rdmaprobed/docs/triage.md#rdmabandwidth
      - alertname: RdmaProberSilent
        eval_time: 6m
        exp_alerts:
          - exp_labels:
              {id: "4", scope: daemon, symptom: config, node: gpu9, place: the daemon on gpu9, reason: control,
               service: rdmaprobed, severity: warning}
            exp_annotations:
              summary: the daemon on gpu9 cannot work with its peers
              description: >-
                Jobs do not need the daemon, but faults of its node can go unseen. Read its log: journalctl -u rdmaprobed.
                Run: rdmaprobed diagnose --nodes gpu9 --since 30m
              runbook_url: file:///usr/share/doc/rdmaprobed/docs/triage.md#rdmaprobersilent
