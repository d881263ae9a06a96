# No image is published: build one with `make image`, and name it here.
image:
  repository: ""
  tag: ""
  # A digest (sha256:...) pins the image, and makes the tag optional.
  digest: ""
  pullPolicy: IfNotPresent
# Secrets in the release's namespace, as [{name: ...}].
imagePullSecrets: []

# enforce: repair and deny, but never deny a kubelet its own mirror pod, whatever its credentials.
# strict:  also deny a mirror pod whose annotation is unusable and cannot be derived, or whose creator is not system:node:NODE.
# audit:   change nothing and deny nothing; only warn and count.
mode: enforce

criSocket:
  # verified: remove a Node's annotation when it is provably stale.
  # always:   remove it from every Node. kubeadm upgrade fails on a node that still needs it.
  # never:    only count it.
  removal: verified
  # Have the sweep look for each node's instance file, through a short-lived pod.
  # This needs the right to create pods with a hostPath volume in the release's namespace.
  verifyNodes: false

sweep:
  # Without the sweep only writes are seen, and the webhook has no access to pods or Nodes.
  enabled: true
  # Changes are seen at once. This is how often unchanged Nodes are judged again.
  interval: 10m

certificates:
  # The lifetime of each self-made CA, at least 1m. A change applies from the next rotation.
  caLifetime: 8760h
  certManager:
    # Have cert-manager issue the certificate and inject the caBundle.
    enabled: false
    # An issuer that fills in ca.crt, as {name, kind, group}. If empty, the chart makes its own.
    issuerRef: {}

# How long the API server waits for each call about a pod; for a Node it is always 1 s. It then admits
# the request: failurePolicy is always Ignore. A hung webhook delays a static pod's start by twice this.
timeoutSeconds: 2

replicaCount: 2
podDisruptionBudget:
  # Turn this off on a cluster of one node, where it would block a drain.
  enabled: true

resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    memory: 128Mi
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - key: node-role.kubernetes.io/control-plane
    operator: Exists
    effect: NoSchedule
affinity: {}
podAnnotations: {}
podLabels: {}
