#!/bin/sh
# Prints the running kubelet's command line, with a NUL after each word.
cat "/proc/$(systemctl show -p MainPID --value kubelet)/cmdline"
