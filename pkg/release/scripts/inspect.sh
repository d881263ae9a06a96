#!/bin/sh
# usage: HOME OTHER_HOME...
# Prints, for kubeadm, the kubelet and kubectl, those of these lines that apply:
#   path PROGRAM PATH
#   readonly PROGRAM
#   package PROGRAM MANAGER NAME VERSION
# and "elsewhere OTHER_HOME" if programs are to be staged there, and not in HOME.

# The unit's command, unless that is a wrapper: then what runs now.
find_kubelet() {
  started=$(systemctl show -p ExecStart --value kubelet 2>/dev/null | sed -n '1s/^{ path=\([^;]*\) ;.*/\1/p')
  case ${started##*/} in
    *kubelet*) if head -c 4 "$started" 2>/dev/null | grep -q ELF; then echo "$started" && return; fi ;;
  esac
  running=$(readlink "/proc/$(systemctl show -p MainPID --value kubelet 2>/dev/null)/exe")
  case ${running##*/} in
    *kubelet*) echo "${running% (deleted)}" ;;
    *) command -v kubelet ;;
  esac
}

# shellcheck disable=SC2016 # the ${...} are dpkg's
owner() { # PATH
  if package=$(dpkg-query -S "$1" 2>/dev/null | grep -v 'diversion ') && command -v apt-get >/dev/null; then
    # Config-Version, the last that was set up in full, is there only while an installation is unfinished.
    dpkg-query -W -f 'apt ${Package} ${Config-Version} ${Version}\n' "${package%%[:,]*}"
  elif command -v dnf >/dev/null && package=$(rpm -qf --qf 'dnf %{NAME} %{VERSION}\n' "$1" 2>/dev/null); then
    printf '%s\n' "$package" | sort -V | head -n 1
  fi
}

describe() { # PROGRAM PATH
  [ -n "$2" ] && real=$(realpath -e -- "$2" 2>/dev/null) || return 0
  # A link to a program of many names, such as snap, is not ours to replace.
  case ${real##*/} in *"$1"*) ;; *) return 0 ;; esac
  printf 'path %s %s\n' "$1" "$real"
  [ -w "${real%/*}/" ] || echo "readonly $1"
  owned=$(owner "$real")
  [ -z "$owned" ] || echo "package $1 $owned"
}

# Sets dir, and writes nothing.
runs_programs() { # HOME, which need not exist
  dir=$1
  while [ ! -e "$dir" ]; do dir=$(dirname -- "$dir"); done
  # The last of several mounts on one point hides the others.
  mounted=$(findmnt -rn -o FSTYPE,VFS-OPTIONS -T "$dir" | tail -n 1)
  case $mounted in *,noexec*) return 1 ;; esac
}

# On disk, since a guard may need the programs after a reboot. Nobody but root may swap one once it is verified.
suits() { # OTHER_HOME
  runs_programs "$1" && [ -d "$dir" ] && [ -w "$dir" ] || return 1
  case $mounted in tmpfs\ * | ramfs\ *) return 1 ;; esac
  [ -z "$(find -H "$dir" "${1%/*}/" -maxdepth 0 \( ! -uid 0 -o -perm /022 \) 2>&1)" ]
}

# One that is in use stays so, whatever has been remounted since.
choose_home() {
  usual=$1
  shift
  for home; do [ -d "$home" ] && suits "$home" && echo "elsewhere $home" && return; done
  runs_programs "$usual" && return
  for home; do suits "$home" && echo "elsewhere $home" && return; done
}

choose_home "$@" &
describe kubeadm "$(command -v kubeadm)" &
describe kubectl "$(command -v kubectl)" &
describe kubelet "$(find_kubelet)"
wait
