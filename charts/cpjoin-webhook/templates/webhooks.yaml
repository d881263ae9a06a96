apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "cpjoin.configurationMetadata" . | nindent 2 }}
webhooks:
  - name: endpoints.cpjoin.github.io
    {{- include "cpjoin.call" (list . "/mutate") | nindent 4 }}
    timeoutSeconds: {{ .Values.timeoutSeconds }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    {{- include "cpjoin.podSelectors" . | nindent 4 }}
    matchConditions:
      {{- include "cpjoin.notTheSweep" . | nindent 6 }}
      - name: mirror-pod
        expression: has(object.metadata.annotations) && 'kubernetes.io/config.mirror' in object.metadata.annotations
  - name: cri-socket.cpjoin.github.io
    {{- include "cpjoin.call" (list . "/mutate") | nindent 4 }}
    # kubeadm fails if a Node patch takes 10 s, and the API server calls again on each conflict.
    timeoutSeconds: 1
    # Heartbeats write nodes/status and Leases, which this does not match.
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [nodes]
        operations: [CREATE, UPDATE]
        scope: Cluster
    matchConditions:
      {{- include "cpjoin.notTheSweep" . | nindent 6 }}
      # Only writes that the server might act on. A join's do not qualify, and the sweep counts the rest.
      - name: annotation-removed-or-perhaps-stale
        expression: >-
          {{- $socket := "metadata.?annotations[?'kubeadm.alpha.kubernetes.io/cri-socket'].hasValue()" }}
          object.{{ $socket }} ?
          {{- if eq .Values.criSocket.removal "verified" }}
          (object.metadata.?annotations[?'cpjoin.github.io/cri-socket-migrated'].hasValue() ||
          object.?status.?nodeInfo.?kubeletVersion.orValue('').matches('^v1[.](3[7-9]|[4-9][0-9])[.]'))
          {{- else }}
          {{ eq .Values.criSocket.removal "always" }}
          {{- end }}
          : (oldObject != null && oldObject.{{ $socket }})
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "cpjoin.configurationMetadata" . | nindent 2 }}
webhooks:
  - name: endpoints.cpjoin.github.io
    {{- include "cpjoin.call" (list . "/validate") | nindent 4 }}
    timeoutSeconds: {{ .Values.timeoutSeconds }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, pods/status]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    {{- include "cpjoin.podSelectors" . | nindent 4 }}
    matchConditions:
      {{- include "cpjoin.notTheSweep" . | nindent 6 }}
      # A status update can change labels and annotations too. A kubelet's never does.
      - name: created-or-metadata-changed
        expression: >-
          oldObject == null ||
          object.metadata.?labels != oldObject.metadata.?labels ||
          object.metadata.?annotations != oldObject.metadata.?annotations
