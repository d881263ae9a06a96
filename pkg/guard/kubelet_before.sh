#!/bin/sh
# Goes between under.sh and a script that writes the kubelet's files. It notes which kubelet runs on the old ones.
# shellcheck disable=SC2154 # under.sh sets guard
if [ ! -s "$guard/kubelet-before" ]; then
  echo "$(cat /proc/sys/kernel/random/boot_id) $(systemctl show -p MainPID --value kubelet)" | cat >"$guard/kubelet-before" || exit 1
  sync -d -- "$guard/kubelet-before" "$guard" || exit 1
fi
