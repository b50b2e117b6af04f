{{/* The labels of a component. It takes the root context and the component's name. */}}
{{- define "rdmaprobed.labels" -}}
app.kubernetes.io/name: rdmaprobed
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* The daemon's config file. */}}
{{- define "rdmaprobed.config" -}}
{{- $config := .Values.config | default dict }}
{{- range $key := list "peer_files" "maintenance_files" }}
{{- if hasKey $config $key }}
{{- fail (printf "the chart sets config.%s; choose the nodes with nodeSelector, and cordon those in maintenance" $key) }}
{{- end }}
{{- end }}
{{- if hasKey ($config.control | default dict) "secret_file" }}
{{- fail "the chart sets config.control.secret_file; name a Secret in existingSecret" }}
{{- end }}
{{- $own := dict
  "peer_files" (list "/etc/rdmaprobed-peers/peers.json")
  "maintenance_files" (list "/etc/rdmaprobed-peers/maintenance")
  "control" (dict "secret_file" "/etc/rdmaprobed-secret/secret") }}
{{- toYaml (mergeOverwrite (deepCopy $config) $own) }}
{{- end }}

{{/* The nodes' labels, as JSON. Helm removes a null only where the chart has a default for it. */}}
{{- define "rdmaprobed.nodeSelector" -}}
{{- $labels := dict }}
{{- range $key, $value := .Values.nodeSelector }}
{{- if kindIs "string" $value }}
{{- $_ := set $labels $key $value }}
{{- end }}
{{- end }}
{{- toJson $labels }}
{{- end }}

{{/* Not empty if the Prometheus operator's objects are wanted, and the cluster knows them. */}}
{{- define "rdmaprobed.monitored" -}}
{{- if and .Values.prometheus.enabled (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1") }}true{{ end }}
{{- end }}
