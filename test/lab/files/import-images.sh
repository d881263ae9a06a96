#!/bin/sh
# Fills a containerd root with images, using the nodes' own containerd.
# usage: import-images.sh ROOTFS ARCHIVES CONTAINERD_ROOT, in new mount, network and PID namespaces
set -eu
rootfs=$1

mount --bind "$rootfs" "$rootfs"
mount -o remount,bind,ro "$rootfs"
mount -t proc proc "$rootfs/proc"
mount --bind /dev "$rootfs/dev"
for dir in run tmp opt var/lib; do mount -t tmpfs tmpfs "$rootfs/$dir"; done
mkdir "$rootfs/var/lib/containerd"
mount --bind "$3" "$rootfs/var/lib/containerd"

on_node() { env -i PATH=/usr/sbin:/usr/bin "$(command -v chroot)" "$rootfs" "$@"; }

printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n' >"$rootfs/run/containerd.toml"
on_node containerd --config /run/containerd.toml --log-level error &
tries=0
until [ -S "$rootfs/run/containerd/containerd.sock" ]; do
  tries=$((tries + 1))
  [ "$tries" -lt 600 ] || { echo "containerd did not start" >&2; exit 1; }
  sleep 0.1
done
for archive in "$2"/*.tar; do on_node ctr --namespace k8s.io images import - <"$archive"; done
# containerd has committed each import by now, and ends with the PID namespace.
