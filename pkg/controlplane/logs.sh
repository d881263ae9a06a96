#!/bin/sh
# usage: POD, as NAME_NAMESPACE
# Prints the end of the pod's newest log that has anything in it, or else what the kubelet has said about that pod.
# The links lead to the logs wherever the kubelet's podLogsDir is.
newest=
for log in /var/log/containers/"$1"_*.log; do
  # shellcheck disable=SC3013 # every shell in use has -nt
  if [ -s "$log" ] && { [ -z "$newest" ] || [ "$log" -nt "$newest" ]; }; then newest=$log; fi
done
if [ -z "$newest" ]; then
  journalctl -u kubelet -n 500 -o cat --no-pager | grep -F -e "${1%_*}" -e /etc/kubernetes/manifests | tail -n 5 | cut -c 1-500
  exit 0
fi
# A program that rejects a flag says so first, and then prints pages of usage.
head -n -12 "$newest" | sed -n 1,3p | cut -d ' ' -f 4- | grep -iE 'flag provided but|unknown flag|invalid (boolean )?value' | cut -c 1-500
# One that panics says why before its stack.
tail -n 300 "$newest" | sed '/^[^ ]* stderr F panic: /,${//!d;}' | tail -n 12 | cut -d ' ' -f 4- | cut -c 1-500
