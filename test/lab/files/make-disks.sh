#!/bin/sh
# Makes a whole machine's disks, kernel and SSH key from its root directory.
# usage: make-disks.sh ROOT CONTAINERD_ROOT OUTPUT, in a new mount namespace
set -eu
root=$1
cd "$3"

ssh-keygen -q -t ed25519 -N '' -f key
install -D -m 600 key.pub "$root/root/.ssh/authorized_keys"
chroot "$root" usermod --shell /bin/sh --password '*' root
tr -d - </proc/sys/kernel/random/uuid >"$root/etc/machine-id"
cp "$root"/boot/vmlinuz-* vmlinuz
cp "$root/boot/lab.img" initrd.img

mkdir -p "$root/var/lib/containerd" "$root/var/lib/etcd"
contexts=/etc/selinux/default/contexts/files/file_contexts
if [ -e "$root$contexts" ]; then
  # What kubeadm writes takes its directory's label.
  mkdir -p "$root/var/lib/kubelet" "$root/etc/kubernetes" "$root/var/log/pods" "$root/var/log/containers"
  cp --archive --no-target-directory "$2" "$root/var/lib/containerd"
  chroot "$root" setfiles -F -m "$contexts" /
else
  mount --bind "$2" "$root/var/lib/containerd"
fi

mke2fs -q -t ext4 -E lazy_itable_init=0 -d "$root" root.disk 12G
mke2fs -q -t ext4 -E lazy_itable_init=0 etcd.disk 2G
truncate --size 512M swap.disk
chmod 600 swap.disk
mkswap --quiet swap.disk
