#!/bin/sh
# usage: PATH...
# Runs after pkg/trial/unit.sh, whose show, $text and $loaded it uses. Prints facts about the machine, and one for each
# PATH that is a file.
# shellcheck disable=SC2154,SC2094
for file; do
  [ ! -f "$file" ] || show fact "$file" <"$file"
done
ip -o address show | show fact addresses

for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
  value=missing
  # A sysctl answers only its first read, and the shell reads a byte at a time.
  [ ! -f "/proc/sys/$setting" ] || value=$(cat "/proc/sys/$setting")
  echo "$setting $value"
done | show fact sysctls

{
  printf '%s\n' "$text" | sed -nE 's/^[[:space:]]*(Requires|Requisite|BindsTo)[[:space:]]*=/\1 /p'
  for link in /etc/systemd/system/kubelet.service.requires/*; do [ ! -L "$link" ] || echo "Requires ${link##*/}"; done
} | while read -r kind units; do
  for unit in $units; do
    case $unit in *%* | \\) continue ;; esac
    state=$(systemctl show -p LoadState,ActiveState,ConditionTimestampMonotonic -- "$unit" | tr '\n' ' ')
    for program in $(systemctl show -p ExecStart -- "$unit" | sed -n 's|^ExecStart={ path=\(/[^ ]*\) ; .*ignore_errors=no.*|\1|p'); do
      [ -x "$program" ] || state="$state Program=missing"
    done
    echo "$kind $unit $state"
  done
done | show fact dependencies

# A wrapper may have the kubelet as its child.
running() { # PID
  program=$(readlink "/proc/$1/exe") || return 1
  case ${program##*/} in kubelet*)
    printf %s "${program% (deleted)}" | show fact running-program
    show fact running-command <"/proc/$1/cmdline"
    return
    ;;
  esac
  # shellcheck disable=SC2013 # words are meant
  for child in $(cat "/proc/$1/task/"*/children 2>/dev/null); do running "$child" && return; done
  return 1
}
pid=${loaded#*MainPID=}
running "${pid%%[!0-9]*}" || true
