apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "cpjoin.configurationMetadata" . | nindent 2 }}
webhooks:
  - name: endpoints.cpjoin.github.io
    {{- include "cpjoin.call" (list . "/mutate") | nindent 4 }}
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
    # Heartbeats write nodes/status and Leases, which this does not match.
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [nodes]
        operations: [CREATE, UPDATE]
        scope: Cluster
    matchConditions:
      {{- include "cpjoin.notTheSweep" . | nindent 6 }}
      - name: has-or-had-the-annotation
        expression: >-
          [object, oldObject].exists(node, node != null && has(node.metadata.annotations) &&
          'kubeadm.alpha.kubernetes.io/cri-socket' in node.metadata.annotations)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "cpjoin.configurationMetadata" . | nindent 2 }}
webhooks:
  - name: endpoints.cpjoin.github.io
    {{- include "cpjoin.call" (list . "/validate") | nindent 4 }}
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
