#!/bin/sh
# usage: HOST PORT [HOST PORT]...
# Prints "HOST PORT REASON" for each address that does not accept a connection within 3 s, or longer on a slow node.
limit=$((3 * ${CPJOIN_PACE:-1}))
while [ $# -ge 2 ]; do
  (
    # shellcheck disable=SC2016 # bash expands them
    complaint=$(timeout "$limit" bash -c ': 3<>"/dev/tcp/$1/$2"' dial "$1" "$2" 2>&1) && exit
    reason=$(printf '%s\n' "${complaint:-no answer in $limit s}" | head -n 1)
    echo "$1 $2 ${reason##*: }"
  ) &
  shift 2
done
wait
