#!/bin/sh
# usage: CERTIFICATES_DIR ETCD_DIR... -- FILE...
# Deletes the files, and what etcd keeps in its directories. Anything else in those stays.
set -eu
pki=$1
shift
while [ "$1" != -- ]; do
  rm -rf --one-file-system -- "$1/member"
  rm -f -- "$1"/*.wal "$1"/[01].tmp
  rmdir -- "$1" 2>/dev/null || true
  shift
done
rm -f "$@"
rmdir -- "$pki/etcd" 2>/dev/null || true
# kubeadm's upgrades leave copies of etcd's data and of the manifests.
rm -rf --one-file-system /etc/kubernetes/tmp/kubeadm-backup-*
# A renewal or an upgrade that was killed leaves staged keys.
rm -rf --one-file-system /var/lib/cpjoin/certs /var/lib/cpjoin/upgrade
# A node whose /var is mounted noexec has the staged programs in one of these.
for home in /opt/cpjoin-staged /usr/local/cpjoin-staged /usr/lib/cpjoin-staged; do
  [ ! -d $home/upgrade ] || rm -rf --one-file-system $home/upgrade
  rmdir $home 2>/dev/null || true
done
# A change of encryption at rest keeps old keys, which a worker must not have.
rm -rf --one-file-system /etc/kubernetes/cpjoin/encryption /etc/kubernetes/cpjoin/retired-keys
# A promotion's guard may have fired before it was given up.
rm -f /var/lib/cpjoin/reports/join-*
# A run that was cut short may not have cleared away the job that stopped the API server.
rm -rf --one-file-system /var/lib/cpjoin/jobs/stop-serving
rmdir /var/lib/cpjoin/reports /var/lib/cpjoin/jobs 2>/dev/null || true
rmdir /var/lib/cpjoin 2>/dev/null || true
sync -f /etc/kubernetes
