#!/bin/sh
# usage: PROGRAMS PLACE..., with a file's path on each line of stdin
# Prints "FILE<tab>KIND<tab>WHAT" for each reason why a file must stay: a process that names it, unless its program is among
# the space-separated PROGRAMS; a file below a PLACE that names it; or that it is fixed where it is.
# The paths never appear in a command line, where this search would find them.
set -eu
programs=$1
shift
say() { printf '%s\t%s\t%s\n' "$file" "$1" "$2"; }
search() { printf '%s\n%s\n' "$file" "$real" | grep -sF -f - "$@" || true; }

while IFS= read -r file; do
  real=$(readlink -f -- "$file") || continue
  if [ -L "$file" ]; then
    say fixed "it is a link to $real"
  elif [ ! -w "${real%/*}/" ] || mountpoint -q -- "$real"; then
    say fixed "it is mounted there, or read-only"
  fi
  search -la /proc/[0-9]*/cmdline /proc/[0-9]*/environ | while IFS= read -r found; do
    program=$(cat "${found%/*}/comm" 2>/dev/null) || continue
    case " $programs " in *" $program "*) ;; *) say process "$program" ;; esac
  done
  search -rlI -D skip --exclude-dir=.git --exclude-dir=audit --exclude-dir=cpjoin --exclude-dir=tmp -- "$@" | while IFS= read -r found; do
    # kubeadm's configuration, and the components' manifests with their patches and backups, only describe what is going.
    case ${found##*/} in kube-apiserver* | kube-controller-manager* | kube-scheduler*) continue ;; esac
    going='kubeadm\.k8s\.io/v1|component"?: *"?kube-(apiserver|controller-manager|scheduler)'
    grep -qsE "$going" -- "$found" || say file "$found"
  done
done
