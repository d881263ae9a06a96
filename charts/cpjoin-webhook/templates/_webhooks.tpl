{{- define "cpjoin.configurationMetadata" -}}
name: {{ include "cpjoin.name" . }}
labels:
  {{- include "cpjoin.labels" . | nindent 2 }}
{{- if .Values.certificates.certManager.enabled }}
annotations:
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "cpjoin.name" . }}
{{- end }}
{{- end }}

{{/*
What all webhooks share; takes (list $ PATH). There is no caBundle, so that an upgrade leaves the one
that the server wrote. Events are the side effect.
*/}}
{{- define "cpjoin.call" -}}
{{- $root := first . -}}
admissionReviewVersions: [v1]
failurePolicy: Ignore
sideEffects: NoneOnDryRun
clientConfig:
  service:
    name: {{ include "cpjoin.name" $root }}
    namespace: {{ $root.Release.Namespace | quote }}
    path: {{ last . }}
    port: 443
{{- end }}

{{/* The pods that kubeadm looks for. The webhook's own can never be among them. */}}
{{- define "cpjoin.podSelectors" -}}
namespaceSelector:
  matchLabels:
    kubernetes.io/metadata.name: kube-system
objectSelector:
  matchLabels:
    tier: control-plane
  matchExpressions:
    - key: component
      operator: In
      values: [etcd, kube-apiserver]
{{- end }}

{{- define "cpjoin.notTheSweep" -}}
- name: not-the-sweep
  expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "cpjoin.name" . }}'
{{- end }}
