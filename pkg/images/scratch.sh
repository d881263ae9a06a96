#!/bin/sh
# usage: DIRECTORY
# Removes DIRECTORY, and those of its kind that killed runs left more than an hour ago.
set -eu
rm -rf -- "$1"
now=$(date +%s)
for dir in "${1%.*}".*; do
  changed=$(stat -c %Y -- "$dir" 2>/dev/null) || continue
  [ $((now - changed)) -lt 3600 ] || rm -rf -- "$dir"
done
