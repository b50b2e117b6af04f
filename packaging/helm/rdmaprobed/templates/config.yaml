apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
  labels: {{- include "rdmaprobed.labels" (list . "daemon") | nindent 4 }}
data:
  rdmaprobed.yaml: {{ include "rdmaprobed.config" . | quote }}
{{- if not .Values.existingSecret }}
{{- $name := printf "%s-secret" .Release.Name }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "rdmaprobed.labels" (list . "daemon") | nindent 4 }}
data:
  secret: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" "secret" (randAlphaNum 44 | b64enc) }}
{{- end }}
