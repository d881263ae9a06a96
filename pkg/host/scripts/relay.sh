#!/bin/bash
# usage: HOST PORT ATTEMPTS PAUSE
# Connects, prints "+", and then joins the connection to stdin and stdout.
left=$3
until exec 3<>"/dev/tcp/$1/$2"; do
  ((--left > 0)) || exit 1
  sleep "$4"
done
printf +
cat <&0 >&3 &
cat <&3 &
wait -n
# shellcheck disable=SC2046 # one word per job
kill $(jobs -p) 2>/dev/null
exit 0
