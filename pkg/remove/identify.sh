#!/bin/sh
# usage: FILE...
# Prints "CHECKSUM IDENTITY FILE" for each regular file. A file that two nodes share, as over NFS, has one identity on both.
set -eu
for file; do
  [ -f "$file" ] || continue
  sum=$(sha256sum <"$file")
  printf '%s %s %s\n' "${sum%% *}" "$(stat -L -c %i/%z -- "$file" | tr ' ' _)" "$file"
done
