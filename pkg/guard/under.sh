#!/bin/sh
# usage: NAME ARG...
# Goes before a script that changes what the guard protects. A call that was held up while the guard fired must not
# make its change after all, with no backup and no timer.
guard=/var/lib/cpjoin/guards/$1
if ! { [ -d "$guard" ] && exec 9<"$guard" && flock 9 && [ -e "$guard/state" ]; }; then
  cat "/var/lib/cpjoin/reports/$1" >&2 2>/dev/null || echo "guard $1 no longer exists" >&2
  exit 113
fi
cat /proc/uptime >"$guard/beat"
# The lock is not kept, since input that stalls would then hold up the timer. Such a script looks at WHILE instead.
exec 9<&-
export WHILE="$guard/state"
shift
