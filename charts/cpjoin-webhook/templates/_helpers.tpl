{{/* One name for everything. A cluster needs one release, and so Helm refuses a second. */}}
{{- define "cpjoin.name" -}}
cpjoin-webhook
{{- end }}

{{- define "cpjoin.labels" -}}
app.kubernetes.io/name: {{ include "cpjoin.name" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/part-of: cpjoin
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "cpjoin.selector" -}}
app.kubernetes.io/name: {{ include "cpjoin.name" . }}
app.kubernetes.io/component: server
{{- end }}

{{/* The metadata of an object in the release's namespace. */}}
{{- define "cpjoin.metadata" -}}
name: {{ include "cpjoin.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "cpjoin.labels" . | nindent 2 }}
{{- end }}

{{- define "cpjoin.image" -}}
{{- with .Values.image }}
  {{- if not (and .repository (or .tag .digest)) }}
    {{- fail "No image is published for this chart. Build one with `make image`, then set image.repository and image.tag (or image.digest)." }}
  {{- end }}
  {{- printf "%s%s%s" .repository (empty .tag | ternary "" (print ":" .tag)) (empty .digest | ternary "" (print "@" .digest)) | quote }}
{{- end }}
{{- end }}

{{/* "true" if the sweep will create verifying pods, and otherwise empty. */}}
{{- define "cpjoin.verifies" -}}
{{- if and .Values.criSocket.verifyNodes (not .Values.sweep.enabled) }}
  {{- fail "criSocket.verifyNodes is part of the sweep: set sweep.enabled=true, or criSocket.verifyNodes=false." }}
{{- end }}
{{- if and .Values.criSocket.verifyNodes (eq .Values.criSocket.removal "verified") (ne .Values.mode "audit") }}true{{ end }}
{{- end }}

{{- define "cpjoin.podSecurity" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
seccompProfile:
  type: RuntimeDefault
{{- end }}

{{- define "cpjoin.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end }}

{{/* Where pods may run, and how they pull. */}}
{{- define "cpjoin.placement" -}}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
{{- with index $.Values $key }}
{{ $key }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
