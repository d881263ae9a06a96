#!/bin/sh
# Prints "KIND base64(NAME) base64(CONTENT)" lines: a "unit" for the kubelet's unit and each drop-in, in systemd's
# order, an "environment" for each file of variables that they name, and a "fact" for what else decides the command.
set -eu
show() { echo "$1 $(printf %s "$2" | base64 -w0) $(base64 -w0)"; }

# The variable makes systemctl search the disk, and so find drop-ins that only the next daemon-reload will load.
# It fails if there is no unit, or a masked one; then no "unit" is printed.
text=$(SYSTEMCTL_INSTALL_CLIENT_SIDE=1 systemctl cat kubelet.service 2>/dev/null) || true
loaded=$(systemctl show -p LoadState,NeedDaemonReload,MainPID,Environment,EnvironmentFiles,ExecStart kubelet.service)
printf '%s\n' "$text" | sed -n 's|^# \(/.*\)|\1|p' | while read -r file; do
  # shellcheck disable=SC2094 # it is only read
  case $file in */kubelet*.service | *service.d/*.conf) [ ! -f "$file" ] || show unit "$file" <"$file" ;; esac
done
printf '%s\n' "$text" "$loaded" |
  sed -n 's/ (ignore_errors=.*//; s/^[[:space:]]*EnvironmentFiles\{0,1\}[[:space:]]*=[[:space:]]*-\{0,1\}//p' | sort -u |
  while read -r pattern; do
    IFS=
    for file in $pattern; do
      # shellcheck disable=SC2094
      [ ! -f "$file" ] || show environment "$file" <"$file"
    done
    unset IFS
  done
printf '%s\n' "$loaded" | show fact loaded
systemctl show-environment | show fact manager-environment
uname -n | show fact hostname
