#!/bin/sh
# usage: NODE CA_KEY...
# Prints those of these lines that apply:
#   kubeadm PATH
#   key CA_KEY         the node has it
#   stale KUBECONFIG   it was written after the start of its component, which reads it only once
node=$1
shift
if path=$(command -v kubeadm); then printf 'kubeadm %s\n' "$path"; fi
for key; do [ ! -e "$key" ] || printf 'key %s\n' "$key"; done
for name in controller-manager scheduler; do
  # The kubelet makes this link as it starts a container. A mirror pod's status would lag.
  started=$(stat -c %Y "/var/log/containers/kube-$name-${node}_kube-system_kube-$name-"*.log 2>/dev/null | sort -n | tail -n 1)
  written=$(stat -L -c %Y "/etc/kubernetes/$name.conf" 2>/dev/null)
  [ -z "$started" ] || [ "${written:-0}" -le "$started" ] || echo "stale /etc/kubernetes/$name.conf"
done
