#!/bin/sh
# Prints "unit|environment base64(PATH) base64(CONTENT)" for the kubelet's unit and drop-ins, in systemd's
# order, and for the environment files that they name.
set -eu
show() { echo "$1 $(printf %s "$2" | base64 -w0) $(base64 -w0 <"$2")"; }

# The variable makes systemctl search the disk, and so find drop-ins that only the next daemon-reload will load.
text=$(SYSTEMCTL_INSTALL_CLIENT_SIDE=1 systemctl cat kubelet.service)
printf '%s\n' "$text" | sed -n 's|^# \(/.*\)|\1|p' | while read -r file; do
  case $file in */kubelet*.service | *service.d/*.conf) [ ! -f "$file" ] || show unit "$file" ;; esac
done
printf '%s\n' "$text" | sed -n 's/^[[:space:]]*EnvironmentFile[[:space:]]*=[[:space:]]*-\{0,1\}//p' | while read -r pattern; do
  IFS=
  for file in $pattern; do
    [ ! -f "$file" ] || show environment "$file"
  done
  unset IFS
done
