{{- if .Values.grafana.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboards
  labels: {{ merge (include "rdmaprobed.labels" (list . "monitoring") | fromYaml) (.Values.grafana.labels | default dict) | toJson }}
data:
  {{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
  rdmaprobed-{{ base $path }}: {{ $.Files.Get $path | replace "rdmaprobed-prometheus" $.Values.grafana.datasource | toJson }}
  {{- end }}
{{- end }}
