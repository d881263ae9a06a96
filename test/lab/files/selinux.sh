#!/bin/sh
# Makes a root directory enforce Debian's SELinux policy, with the kubelet and the container runtime unconfined.
# usage: selinux.sh ROOT
set -eu
root=$1

unconfine() { # DOMAIN
  echo "(typepermissive $1)" >"$root/tmp/lab_$1.cil"
  chroot "$root" semodule --noreload --install "/tmp/lab_$1.cil"
}

sed -i 's/^SELINUX=.*/SELINUX=enforcing/' "$root/etc/selinux/config"
# Debian's policy does not let the kubelet write kubelet.conf, so plain kubeadm could not join.
unconfine kubelet_t
# A test loads this one, under which a privileged pod may not change the node.
cp "$root"/etc/selinux/default/policy/policy.* "$root/root/confining.policy"
unconfine dockerd_t
