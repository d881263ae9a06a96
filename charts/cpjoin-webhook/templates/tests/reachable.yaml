{{- /* The account and its right to submit one named pod exist only while the test runs. */}}
{{- $name := print (include "cpjoin.name" .) "-test" }}
{{- define "cpjoin.testAccess" -}}
labels:
  {{- include "cpjoin.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: test
  helm.sh/hook-weight: "-1"
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "cpjoin.testAccess" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: kube-system
  {{- include "cpjoin.testAccess" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    resourceNames: [{{ $name }}-impostor]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: kube-system
  {{- include "cpjoin.testAccess" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "cpjoin.labels" . | nindent 4 }}
    app.kubernetes.io/component: test
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  serviceAccountName: {{ $name }}
  {{- include "cpjoin.placement" . | trim | nindent 2 }}
  securityContext:
    {{- include "cpjoin.podSecurity" . | nindent 4 }}
  containers:
    - name: test
      image: {{ include "cpjoin.image" . }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args: [self-test, {{ $name }}-impostor]
      {{- with .Values.resources }}
      resources:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        {{- include "cpjoin.containerSecurity" . | nindent 8 }}
