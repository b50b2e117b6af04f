{{/* The labels of a component. It takes the root context and the component's name. */}}
{{- define "rdmaprobed.labels" -}}
app.kubernetes.io/name: rdmaprobed
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* The daemon's config file. */}}
{{- define "rdmaprobed.config" -}}
{{- $own := dict
  "peer_files" (list "/etc/rdmaprobed-peers/peers.json")
  "maintenance_files" (list "/etc/rdmaprobed-peers/maintenance")
  "control" (dict "secret_file" "/etc/rdmaprobed-secret/secret") }}
{{- toYaml (mergeOverwrite (deepCopy .Values.config) $own) }}
{{- end }}

{{/* Not empty if the Prometheus operator's objects are wanted, and the cluster knows them. */}}
{{- define "rdmaprobed.monitored" -}}
{{- if and .Values.prometheus.enabled (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1") }}true{{ end }}
{{- end }}
