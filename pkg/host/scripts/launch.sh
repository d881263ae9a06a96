#!/bin/sh
# usage: CPJOIN_TRY=NODE.KIND.RUN.NUMBER launch.sh MARKER SIZE ABANDONED NAME ARG...
# Prints "+", runs the script in the first SIZE bytes of stdin if all of it came, and prints the marker.
# First it ends the tries that ABANDONED lists, where "earlier" stands for those of other runs of this KIND.
# A try's processes are known by the variable, which a systemd unit that it starts does not inherit.
marker=$1 size=$2 abandoned=$3
shift 3
printf +
text=$(dd bs="$size" count=1 iflag=fullblock 2>/dev/null; echo .)
[ "${#text}" -gt "$size" ] || exit 1

leftovers() {
  grep -Hasz ^CPJOIN_TRY= /proc/[0-9]*/environ | tr '\0' '\n' | while IFS=/= read -r _ _ pid _ try; do
    case $try in "${CPJOIN_TRY%.*}".*) ;; "${CPJOIN_TRY%.*.*}".*) try=earlier ;; esac
    # A group holds the children that have cleared their environment.
    case " $abandoned " in *" $try "*) echo "-$pid $pid" ;; esac
  done
}

# They get 1 s to finish and 2 s to tidy up. What outlives SIGKILL is stuck in the kernel, and will run no further.
ticks=0
while [ -n "$abandoned" ] && pids=$(leftovers) && [ -n "$pids" ] && [ $((ticks += 1)) -le 60 ]; do
  # Stopped first, so that no shell sees its child fail and acts on that.
  case $ticks in 10) signals='STOP TERM CONT' ;; [3-6]?) signals=KILL ;; *) signals= ;; esac
  # shellcheck disable=SC2086 # one word per process
  for signal in $signals; do kill -s "$signal" -- $pids 2>/dev/null; done
  sleep 0.1
done

# Without a trap for the signal, sh would skip the script's own EXIT trap.
SELF=${text%.} sh -c "trap 'exit 143' TERM; ${text%.}" "$@"
printf '\n%s %d end' "$marker" $?
