#!/bin/sh
# usage: ADDRESS
# Accepts connections on ADDRESS until stdin closes, for a minute at most.
timeout 60 systemd-socket-activate --accept --listen "$1" true 2>&1 &
read -r _
kill $! 2>/dev/null
wait
