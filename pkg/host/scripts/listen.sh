#!/bin/sh
# usage: --listen=ADDRESS...
# Accepts connections until stdin closes, for a minute at most, or longer on a slow node.
timeout $((60 * ${CPJOIN_PACE:-1})) systemd-socket-activate --accept "$@" true 2>&1 &
read -r _
kill $! 2>/dev/null
wait
