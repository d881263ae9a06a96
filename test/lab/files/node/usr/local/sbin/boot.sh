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

ln -s null /dev/kmsg
mount --make-rshared /
exec /sbin/init
