#!/bin/sh
# usage: SOURCE DESTINATION. under.sh is put before this text.
# Gives a protected file other content in one step, and keeps its mode and owner.
set -eu
file=$(realpath -m -- "$2")
new=${file%/*}/.cpjoin-new
if [ -e "$file" ]; then cp -a -- "$file" "$new" && cat -- "$1" >"$new"; else cp -p -- "$1" "$new"; fi
sync -d -- "$new"
mv -fT -- "$new" "$file"
