#!/bin/sh
# usage: --listen=ADDRESS...
# Accepts connections until stdin closes, for a minute at most.
timeout 60 systemd-socket-activate --accept "$@" true 2>&1 &
read -r _
kill $! 2>/dev/null
wait
