#!/bin/sh
# The controller manager keeps its lease when it stops, so no other would run the controllers for 15 s.
# processes.sh is put before this text. The input's api-peer is another node's API server.

ask_about_lease() { # VERB ARG...
  "$(values kubectl)" --kubeconfig /etc/kubernetes/admin.conf --server "$(values api-peer)" --request-timeout 3s \
    --namespace kube-system "$@" leases.coordination.k8s.io kube-controller-manager
}

# Frees the lease if the process that has ended held it. Two machines can share a host name, so it must also go
# unrenewed for longer than a live holder leaves it. On any failure the lease simply runs out.
free_lease() { # PIDS
  [ -n "$(values api-peer)" ] && [ -n "$1" ] && ! alive "$1" || return 0
  lease=$(ask_about_lease get -o 'jsonpath={.spec.holderIdentity} {.metadata.resourceVersion}') || return 0
  [ "${lease%_*}" = "$(uname -n)" ] || return 0
  sleep 3
  ask_about_lease patch --type merge \
    -p "{\"metadata\": {\"resourceVersion\": \"${lease##* }\"}, \"spec\": {\"holderIdentity\": \"\"}}" || true
}
