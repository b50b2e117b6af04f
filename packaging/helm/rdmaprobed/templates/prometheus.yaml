{{- if include "rdmaprobed.monitored" . }}
{{- $values := .Values.prometheus }}
{{- $labels := merge (include "rdmaprobed.labels" (list . "monitoring") | fromYaml) ($values.labels | default dict) }}
{{- $relabelings := list (dict "sourceLabels" (list "__meta_kubernetes_pod_node_name") "targetLabel" "instance") }}
{{- with $values.cluster }}
{{- $relabelings = append $relabelings (dict "targetLabel" "cluster" "replacement" .) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "rdmaprobed.labels" (list . "daemon") | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      relabelings: {{ toJson $relabelings }}
    # Every pod is asked for findings, and three diagnose the fleet.
    - port: metrics
      path: /metrics/fleet
      params: {among: ["3"]}
      interval: 10s
      honorLabels: true
      relabelings: {{ append $relabelings (dict "targetLabel" "job" "replacement" (printf "%s-fleet" .Release.Name)) | toJson }}
---
{{- $groups := list }}
{{- $changes := $values.alerts | default dict }}
{{- $unknown := deepCopy $changes }}
{{- range $path := list "files/rules/alerts.yml" "files/rules/fleet.yml" "files/rules/links.yml" }}
{{- $noRules := printf "%s has no rules; it is a symbolic link into configs/, so copy the chart with cp -rL" $path }}
{{- range $group := ($.Files.Get $path | fromYaml).groups | required $noRules }}
{{- $rules := list }}
{{- range $rule := $group.rules }}
{{- if and $rule.alert $values.runbookUrl }}
{{- $_ := set $rule.annotations "runbook_url" (printf "%s#%s" $values.runbookUrl (lower $rule.alert)) }}
{{- end }}
{{- $name := $rule.alert | default "" }}
{{- $_ := unset $unknown $name }}
{{- $change := dig $name dict $changes }}
{{- if kindIs "map" $change }}
{{- $rules = append $rules (mergeOverwrite $rule $change) }}
{{- end }}
{{- end }}
{{- $groups = append $groups (set $group "rules" $rules) }}
{{- end }}
{{- end }}
{{- with keys $unknown }}
{{- fail (printf "prometheus.alerts names %s, which is no alert; docs/monitoring.md lists them" (join ", " .)) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson $labels }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
