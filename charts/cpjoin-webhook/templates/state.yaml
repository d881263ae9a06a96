{{- /* The server fills these in. Made here, they need no right to create, and go with the release. */ -}}
{{- if not .Values.certificates.certManager.enabled }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "cpjoin.metadata" . | nindent 2 }}
type: Opaque
{{- end }}
{{- if .Values.sweep.enabled }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "cpjoin.metadata" . | nindent 2 }}
{{- end }}
