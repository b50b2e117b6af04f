# Each alert, quiet and firing, on as few series as it needs:
#   promtool test rules configs/prometheus/tests/alerts.yml
# The tests in tools/monitoring run the same rules on whole fleets.
rule_files: [../rules/links.yml, ../rules/fleet.yml, ../rules/alerts.yml]
evaluation_interval: 1m
group_eval_order:
  - rdmaprobed-topology
  - rdmaprobed-errors
  - rdmaprobed-rails
  - rdmaprobed-latency
  - rdmaprobed-bandwidth-cm
  - rdmaprobed-outages
  - rdmaprobed-causes
  - rdmaprobed-summaries
  - rdmaprobed-alerts

tests:
  - name: a port that reaches neither peer is down, until it does
    interval: 1m
    input_series:
      - series: rdmaprobe_attempts_total{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 0+60x12
      - series: rdmaprobe_up{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 1 1 0x5 1x4
      - series: rdmaprobe_up{src="a", src_rail="r0", dst="c", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 1 1 0x5 1x4
      - series: rdmaprobe_up{src="b", src_rail="r0", dst="c", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 1x12
    alert_rule_test:
      - {eval_time: 2m, alertname: RdmaDown, exp_alerts: []}
      - eval_time: 6m
        alertname: RdmaDown
        exp_alerts:
          - exp_labels: {severity: critical, service: rdmaprobed, symptom: down, scope: rail, node: a, rail: r0}
            exp_annotations:
              summary: "a r0: probes fail"
              description: "Run: rdmaprobed diagnose --nodes a --since 30m"
              runbook_url: docs/triage.md#rdmadown
      - {eval_time: 11m, alertname: RdmaDown, exp_alerts: []}

  - name: one probe of two fails
    interval: 1m
    input_series:
      - series: rdmaprobe_attempts_total{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 0+60x10
      - series: rdmaprobe_up{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 1x10
      - series: rdmaprobe_up{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="q", kind="latency", path="0"}
        values: 1 1 0x8
    alert_rule_test:
      - {eval_time: 5m, alertname: RdmaPartlyDown, exp_alerts: []}
      - eval_time: 10m
        alertname: RdmaPartlyDown
        exp_alerts:
          - exp_labels: {severity: critical, service: rdmaprobed, symptom: partial, scope: pair, src: a, rail: r0, dst: b, dst_rail: r0}
            exp_annotations:
              summary: "a r0 to b r0: some probes fail while others pass, as when large packets are dropped"
              description: "Run: rdmaprobed diagnose --nodes a,b --since 30m"
              runbook_url: docs/triage.md#rdmapartlydown
      - {eval_time: 10m, alertname: RdmaDown, exp_alerts: []}

  - name: a link flaps
    interval: 1m
    input_series:
      - series: rdmaprobe_attempts_total{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 0+60x16
      - series: rdmaprobe_up{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1
    alert_rule_test:
      - {eval_time: 10m, alertname: RdmaFlapping, exp_alerts: []}
      - eval_time: 16m
        alertname: RdmaFlapping
        exp_alerts:
          - exp_labels: {severity: warning, service: rdmaprobed, symptom: flapping, scope: pair, src: a, rail: r0, dst: b, dst_rail: r0}
            exp_annotations:
              summary: "a r0 to b r0: links keep going down and coming back"
              description: "Run: rdmaprobed diagnose --nodes a,b --since 30m"
              runbook_url: docs/triage.md#rdmaflapping
      - {eval_time: 16m, alertname: RdmaDown, exp_alerts: []}

  - name: 5% of the samples stall, and 0.5% to another peer
    interval: 1m
    input_series:
      - series: rdmaprobe_attempts_total{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 0+400x13
      - series: rdmaprobe_failures_total{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 0x13
      - series: rdmaprobe_stalls_total{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 0+20x13
      - series: rdmaprobe_attempts_total{src="a", src_rail="r0", dst="c", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 0+400x13
      - series: rdmaprobe_failures_total{src="a", src_rail="r0", dst="c", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 0x13
      - series: rdmaprobe_stalls_total{src="a", src_rail="r0", dst="c", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 0+2x13
    alert_rule_test:
      - {eval_time: 9m, alertname: RdmaLoss, exp_alerts: []}
      - eval_time: 13m
        alertname: RdmaLoss
        exp_alerts:
          - exp_labels: {severity: warning, service: rdmaprobed, symptom: loss, scope: pair, src: a, rail: r0, dst: b, dst_rail: r0}
            exp_annotations:
              summary: "a r0 to b r0: packets are lost or paused"
              description: "Run: rdmaprobed diagnose --nodes a,b --since 30m"
              runbook_url: docs/triage.md#rdmaloss

  - name: round trips grow tenfold to one peer, and threefold to another
    interval: 1m
    input_series:
      - series: rdmaprobe_attempts_total{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 0+60x74
      - series: rdmaprobe_recent_latency_seconds{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 0.000003x61 0.00003x12
      - series: rdmaprobe_recent_latency_seconds{src="a", src_rail="r0", dst="c", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 0.000003x61 0.000009x12
    alert_rule_test:
      - {eval_time: 70m, alertname: RdmaLatency, exp_alerts: []}
      - eval_time: 74m
        alertname: RdmaLatency
        exp_alerts:
          - exp_labels: {severity: warning, service: rdmaprobed, symptom: latency, scope: pair, src: a, rail: r0, dst: b, dst_rail: r0}
            exp_annotations:
              summary: "a r0 to b r0: round trips are far slower than usual"
              description: "Run: rdmaprobed diagnose --nodes a,b --since 30m"
              runbook_url: docs/triage.md#rdmalatency

  - name: a bandwidth probe keeps failing, and has failed once to another peer
    interval: 1m
    input_series:
      - series: rdmaprobe_attempts_total{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="bandwidth", path="0"}
        values: 0+4x13
      - series: rdmaprobe_up{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="bandwidth", path="0"}
        values: 0x13
      - series: rdmaprobe_failures_total{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="bandwidth", path="0"}
        values: 0+4x13
      - series: rdmaprobe_up{src="a", src_rail="r0", dst="c", dst_rail="r0", probe="p", kind="bandwidth", path="0"}
        values: 0x13
      - series: rdmaprobe_failures_total{src="a", src_rail="r0", dst="c", dst_rail="r0", probe="p", kind="bandwidth", path="0"}
        values: 0 1x12
    alert_rule_test:
      - {eval_time: 9m, alertname: RdmaBandwidth, exp_alerts: []}
      - eval_time: 13m
        alertname: RdmaBandwidth
        exp_alerts:
          - exp_labels: {severity: warning, service: rdmaprobed, symptom: bandwidth, scope: pair, src: a, rail: r0, dst: b, dst_rail: r0}
            exp_annotations:
              summary: "a r0 to b r0: transfers fail, or are far slower than usual"
              description: "Run: rdmaprobed diagnose --nodes a,b --since 30m"
              runbook_url: docs/triage.md#rdmabandwidth

  - name: a cm probe keeps failing, and has failed once to another peer
    interval: 1m
    input_series:
      - series: rdmaprobe_attempts_total{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="cm", path="0"}
        values: 0+4x13
      - series: rdmaprobe_up{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="cm", path="0"}
        values: 0x13
      - series: rdmaprobe_failures_total{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="cm", path="0"}
        values: 0+4x13
      - series: rdmaprobe_up{src="a", src_rail="r0", dst="c", dst_rail="r0", probe="p", kind="cm", path="0"}
        values: 0x13
      - series: rdmaprobe_failures_total{src="a", src_rail="r0", dst="c", dst_rail="r0", probe="p", kind="cm", path="0"}
        values: 0 1x12
    alert_rule_test:
      - {eval_time: 9m, alertname: RdmaCMSetup, exp_alerts: []}
      - eval_time: 13m
        alertname: RdmaCMSetup
        exp_alerts:
          - exp_labels: {severity: warning, service: rdmaprobed, symptom: cm, scope: pair, src: a, rail: r0, dst: b, dst_rail: r0}
            exp_annotations:
              summary: "a r0 to b r0: new connections fail, or are far slower than usual"
              description: "Run: rdmaprobed diagnose --nodes a,b --since 30m"
              runbook_url: docs/triage.md#rdmacmsetup

  - name: b loses power, and so does c, which is in maintenance
    interval: 1m
    input_series:
      - series: up{job="rdmaprobed", instance="b:14791"}
        values: 1 1 0x8
      - series: rdmaprobe_control_up{instance="a:14791", src="a", dst="b"}
        values: 1 1 0x8
      - series: rdmaprobe_up{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 1 1 0x8
      - series: up{job="rdmaprobed", instance="c:14791"}
        values: 1 1 0x8
      - series: rdmaprobe_control_up{instance="a:14791", src="a", dst="c"}
        values: 1 1 0x8
      - series: rdmaprobe_up{src="a", src_rail="r0", dst="c", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 1 1 0x8
      - series: rdmaprobe_maintenance{src="a", node="c"}
        values: 1x10
      - series: rdmaprobe_attempts_total{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 0+60x10
    alert_rule_test:
      - {eval_time: 2m, alertname: RdmaNodeDown, exp_alerts: []}
      - eval_time: 10m
        alertname: RdmaNodeDown
        exp_alerts:
          - exp_labels: {severity: critical, service: rdmaprobed, node: b}
            exp_annotations:
              summary: "b is down: it answers neither probes, nor its peers over TCP, nor scrapes"
              description: "Run: rdmaprobed diagnose --nodes b --since 30m"
              runbook_url: docs/triage.md#rdmanodedown
      - {eval_time: 10m, alertname: RdmaDown, exp_alerts: []}
      - {eval_time: 10m, alertname: RdmaProberSilent, exp_alerts: []}

  - name: b's daemon stops, and c's restarts
    interval: 1m
    input_series:
      - series: up{job="rdmaprobed", instance="b:14791"}
        values: 1 1 0x8
      - series: rdmaprobe_control_up{instance="a:14791", src="a", dst="b"}
        values: 1 1 0x8
      - series: up{job="rdmaprobed", instance="c:14791"}
        values: 1x7 0 0 1
      - series: rdmaprobe_control_up{instance="a:14791", src="a", dst="c"}
        values: 1x7 0 0 1
      - series: rdmaprobe_attempts_total{src="a", src_rail="r0", dst="b", dst_rail="r0", probe="p", kind="latency", path="0"}
        values: 0+60x10
    alert_rule_test:
      - {eval_time: 5m, alertname: RdmaProberSilent, exp_alerts: []}
      - eval_time: 9m
        alertname: RdmaProberSilent
        exp_alerts:
          - exp_labels: {severity: warning, service: rdmaprobed, node: b, reason: daemon}
            exp_annotations:
              summary: "b: rdmaprobed is not running"
              description: "Run: rdmaprobed diagnose --nodes b"
              runbook_url: docs/triage.md#rdmaprobersilent
      - {eval_time: 9m, alertname: RdmaNodeDown, exp_alerts: []}

  - name: a reload fails, and a later one succeeds
    interval: 1m
    input_series:
      - series: rdmaprobe_control_up{instance="a:14791", src="a", dst="b"}
        values: 1x12
      - series: rdmaprobe_config_last_reload_successful{instance="a:14791"}
        values: 1 0x7 1x3
    alert_rule_test:
      - {eval_time: 4m, alertname: RdmaReloadFailed, exp_alerts: []}
      - eval_time: 8m
        alertname: RdmaReloadFailed
        exp_alerts:
          - exp_labels: {severity: warning, service: rdmaprobed, node: a}
            exp_annotations:
              summary: "a: rdmaprobed refused its new config, and runs the old one"
              description: "Run: rdmaprobed status --url http://a:14791"
              runbook_url: docs/triage.md#rdmareloadfailed
      - {eval_time: 12m, alertname: RdmaReloadFailed, exp_alerts: []}
