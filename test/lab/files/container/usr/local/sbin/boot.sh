#!/bin/sh
# A node's first process.
set -eu

# Kernel-wide settings are read-only here. Those that the kubelet insists on are covered with plain files.
mkdir /run/lab
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
  key=${setting%=*}
  echo "${setting#*=}" >"/run/lab/${key#*/}"
  mount --bind "/run/lab/${key#*/}" "/proc/sys/$key"
done

# Each boot has its own id, as on a machine.
cat /proc/sys/kernel/random/uuid >/run/lab/boot_id
mount --bind /run/lab/boot_id /proc/sys/kernel/random/boot_id

ln -s null /dev/kmsg
mount --make-rshared /
exec /sbin/init
