#!/bin/sh
# Prints the address and port at the other end of each of kube-proxy's connections, a line each.
sockets=$(ss -Htnp state established) || exit 1
printf '%s\n' "$sockets" | grep -F '("kube-proxy",' | tr -s ' ' | cut -d ' ' -f 4
