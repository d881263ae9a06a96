#!/bin/sh
# usage: HOME NAME
# Deletes the staged keys, unless a window that is still open needs them.
set -eu
[ -e "$1/guards/$2/state" ] || rm -rf --one-file-system -- "${1:?}/${2:?}"
rmdir -- "$1" 2>/dev/null || true
