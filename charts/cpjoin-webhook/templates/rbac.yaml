{{- $name := include "cpjoin.name" . }}
{{- $sweeps := .Values.sweep.enabled }}
{{- $changes := ne .Values.mode "audit" }}
{{- $ownCertificates := not .Values.certificates.certManager.enabled -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "cpjoin.metadata" . | nindent 2 }}

{{- if or $sweeps $ownCertificates }}
{{ include "cpjoin.role" (list . $name "") }}
rules:
  {{- if $ownCertificates }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
  {{- end }}
  {{- if $sweeps }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch{{ if and $changes (ne .Values.criSocket.removal "never") }}, patch{{ end }}]
  {{- end }}

{{ include "cpjoin.role" (list . $name .Release.Namespace) }}
rules:
  {{- if $ownCertificates }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
  {{- end }}
  {{- if $sweeps }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
  {{- end }}
  {{- if include "cpjoin.verifies" . }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, create, delete, deletecollection]
  {{- end }}
{{- end }}

{{ include "cpjoin.role" (list . (print $name "-kubeadm") "kube-system") }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kubeadm-config]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  {{- if $sweeps }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch{{ if $changes }}, patch{{ end }}]
  {{- end }}

{{ include "cpjoin.role" (list . (print $name "-node-events") "default") }}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
