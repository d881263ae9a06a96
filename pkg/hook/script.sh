#!/bin/sh
# usage: NAME=VALUE..., with the user's script as the file on stdin, as a detached job has it
# Calls the script's interpreter itself, since the file may be on a file system that executes nothing.
set -eu
script=$(readlink -f "/proc/$$/fd/0")
first=$(head -n 1 "$script")
case $first in '#!'*) first=${first#??} ;; *) first=/bin/sh ;; esac
read -r interpreter argument <<LINE
$first
LINE
cd /
exec env DEBIAN_FRONTEND=noninteractive "$@" "$interpreter" ${argument:+"$argument"} "$script" </dev/null 2>&1
