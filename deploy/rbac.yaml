# The rights that kubectl-cpjoin needs, for members of the group cpjoin:operators.
#
# THESE RIGHTS AMOUNT TO ROOT ON EVERY NODE, and so to cluster-admin: see docs/security.md.
#
# "Session" stands for node, remove, upgrade, config, reboot, migrate-config, endpoint set and certs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cpjoin:cluster
rules:
  # Every command, and shell completion.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
  # endpoints --watch. Optional: without it, the command polls.
  - {apiGroups: [""], resources: [nodes], verbs: [watch]}
  # node, remove, upgrade apply, reboot, migrate-config: labels, taints, annotations and cordons.
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  # remove --delete-node.
  - {apiGroups: [""], resources: [nodes], verbs: [delete]}
  # Session, status: a kubelet's effective configuration and its metrics.
  - {apiGroups: [""], resources: [nodes/proxy], verbs: [get]}
  # Every command, for mirror pods and helper pods. In other namespaces: node's affected workloads, and upgrade's drain.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  # node: the load balancers that will stop using the node.
  - {apiGroups: [""], resources: [services], verbs: [list]}
  # upgrade, reboot: the drain, and kube-proxy's image.
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get]}
  # remove, endpoint set: what still names the old address.
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list]}
  # node, upgrade apply, certs renew: the binding kubeadm:apiserver-kubelet-client, if kubeadm relies on it.
  # RBAC cannot limit a create to one name. It lets you bind only rights that you hold, or a role that you may `bind`.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], verbs: [create]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: ["system:kubelet-api-admin"], verbs: [bind]}
---
# Bind this one in each namespace that you pass as --namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cpjoin:helpers
rules:
  # Session, images, status --deep: privileged pods, and commands in them. This is what gives root.
  - {apiGroups: [""], resources: [pods], verbs: [create, delete]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [create]}
  # An exec over WebSocket is a GET. Optional: without it, each exec is refused once and falls back to SPDY.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get]}
  # Optional: an event tells of a helper's start sooner than its status does, and that a long pull is going on.
  - {apiGroups: [""], resources: [events], verbs: [watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cpjoin:kube-system
rules:
  # Session: the lock, which status reads too.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cpjoin], verbs: [get, update, delete]}
  # Session, status, images: kubeadm's ConfigMaps, the journal, and backups of kubeadm-config, whose names vary.
  - {apiGroups: [""], resources: [configmaps], verbs: [create, get]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cpjoin-journal], verbs: [update, delete]}
  # Session: the history. Optional: without it, runs go unrecorded.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cpjoin-history], verbs: [update]}
  # config apply.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kubelet-config], verbs: [update]}
  # migrate-config, endpoint set, upgrade apply, config apply.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kubeadm-config], verbs: [update]}
  # endpoint set.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kube-proxy], verbs: [update]}
  # remove, endpoint set: what still names the old address. upgrade lists Deployments to find CoreDNS.
  - {apiGroups: [""], resources: [configmaps], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [list]}
  # remove: the node's mirror pods. endpoint set: restarts kube-proxy.
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  # node --new: bootstrap tokens, whose names are random. A list shows every Secret of the namespace.
  - {apiGroups: [""], resources: [secrets], verbs: [create, list, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cpjoin:kube-public
rules:
  # Session, status, images: the address that new nodes are given.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-info], verbs: [get]}
  # endpoint set.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-info], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cpjoin:kube-node-lease
rules:
  # Session: shows that a restarted kubelet reaches its API server.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cpjoin:cluster
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "cpjoin:cluster"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "cpjoin:operators"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cpjoin:helpers
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "cpjoin:helpers"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "cpjoin:operators"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cpjoin:kube-system
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "cpjoin:kube-system"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "cpjoin:operators"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cpjoin:kube-public
  namespace: kube-public
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "cpjoin:kube-public"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "cpjoin:operators"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cpjoin:kube-node-lease
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "cpjoin:kube-node-lease"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "cpjoin:operators"}
