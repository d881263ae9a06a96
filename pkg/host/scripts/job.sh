#!/bin/sh
# A script that runs as a transient unit, out of reach of the stream that asked for it.
# usage: VERB NAME TOKEN [ARG...], where the token tells this job from an earlier one of the same name.
#
# start and follow wait a few seconds at most, and print one of these lines:
#   busy               an earlier job was running, so this one has not been started
#   absent, running
#   lost               it ended without a status
#   timeout 0 SIZE     these two are followed by SIZE bytes of the job's output, and then its error output
#   exit STATUS SIZE
set -eu
verb=$1 name=$2 token=$3
shift 3
home=/var/lib/cpjoin
dir=$home/jobs/$name
job=$dir/job

owner() { cat "$job/token" 2>/dev/null || true; }

# Sets pid, which is 0 while systemd ends what the job left running. Fails once nothing of the job runs.
active() { # TOKEN
  # If systemd does not answer, the job may still be running.
  state=$(systemctl show -p ActiveState -p MainPID "cpjoin-job-$name-$1.service") || state=MainPID=0
  pid=${state#*MainPID=}
  pid=${pid%%[!0-9]*}
  case $state in *=inactive* | *=failed*) return 1 ;; esac
}

await() { # TOKEN: fails if the job still runs after 5 s
  ticks=0 looks=100 pause=0.05
  # On a slow node, each look takes much of the processor from the job.
  [ "${CPJOIN_PACE:-1}" -le 2 ] || looks=5 pause=1
  while active "$1"; do
    while :; do
      [ $((ticks += 1)) -le $looks ] || return 1
      sleep $pause
      [ -d "/proc/$pid" ] || break
    done
  done
}

start() { # SECONDS SCRIPT_SIZE TOTAL_SIZE SCRIPT_NAME ARG...
  seconds=$1 script_size=$2 total_size=$3
  shift 3
  umask 077
  # Whoever finishes with the parents removes them if they are empty.
  mkdir -p "$dir" 2>/dev/null || mkdir -p "$dir"
  # Read before the lock is taken, which a stream that went silent would otherwise hold.
  input=$dir/input.$$
  trap 'rm -f "$input"; rmdir "$dir" "$home/jobs" "$home" 2>/dev/null || true' EXIT
  head -c "$total_size" >"$input"
  [ "$(stat -c %s "$input")" -eq "$total_size" ] || { echo "the job's input was cut short" >&2; exit 1; }
  exec 9<"$dir"
  flock 9
  earlier=$(owner)
  # An earlier try may have been ended before it could start the unit.
  [ "$earlier" != "$token" ] || { begun || start_unit; return; }
  if [ -n "$earlier" ] && active "$earlier"; then
    exec 9<&-
    await "$earlier" || true
    echo busy
    exit
  fi
  rm -rf "$job"
  mkdir "$job"
  printf %s "$SELF" >"$job/job.sh"
  head -c "$script_size" "$input" >"$job/script"
  tail -c "+$((script_size + 1))" "$input" >"$job/stdin"
  rm "$input"
  # In files, since systemd would expand $ and % on a command line.
  count=0
  for argument; do
    count=$((count + 1))
    printf %s "$argument" >"$job/argument.$count"
  done
  touch "$job/stdout" "$job/stderr" "$job/status"
  echo "$token" >"$job/token"
  start_unit
}

begun() { active "$token" || [ -e "$job/begun" ]; }

start_unit() {
  systemd-run --quiet --collect --unit "cpjoin-job-$name-$token" --description "cpjoin: $name" \
    -p TimeoutStopSec=10 -p IgnoreSIGPIPE=no --setenv "PATH=$PATH" --setenv LC_ALL=C --setenv HOME=/root \
    --setenv "CPJOIN_PACE=${CPJOIN_PACE:-1}" \
    /bin/sh "$job/job.sh" supervise "$name" "$token" "$seconds" 9<&- || begun || { rm -rf "$job"; exit 1; }
}

follow() {
  [ "$(owner)" = "$token" ] || { echo absent; return; }
  await "$token" || { echo running; return; }
  [ -s "$job/status" ] || { echo lost; return; }
  echo "$(cat "$job/status") $(stat -c %s "$job/stdout")"
  cat "$job/stdout"
  tail -c 16384 "$job/stderr"
}

case $verb in
  start) start "$@"; exec 9<&-; follow ;;
  follow) follow ;;
  output) # OFFSET: what the job has printed beyond it
    [ "$(owner)" != "$token" ] || tail -c "+$(($1 + 1))" "$job/stdout"
    ;;
  forget)
    [ "$(owner)" != "$token" ] || rm -rf "$dir"
    rmdir "$dir" "$home/jobs" "$home" 2>/dev/null || true
    ;;
  supervise) # SECONDS: when this ends, systemd ends whatever is left
    mkdir "$job/begun"
    # A reboot must not make a job that has begun look as if it had not.
    sync -d "$job/token" "$job" "$dir" "$home/jobs" "$home"
    timeout --foreground "$1" /bin/sh "$job/job.sh" execute "$name" "$token" || [ $? -ne 124 ] || echo timeout 0 >"$job/status"
    rm -f "$job/stdin" # it may hold secrets, and the run that would tidy up may be dead
    sync -d "$job/stdout" "$job/stderr" "$job/status"
    ;;
  execute)
    while [ -e "$job/argument.$(($# + 1))" ]; do
      argument=$(cat "$job/argument.$(($# + 1))"; echo .)
      set -- "$@" "${argument%.}"
    done
    text=$(cat "$job/script"; echo .) status=0
    SELF=${text%.} sh -c "${text%.}" "$@" <"$job/stdin" >"$job/stdout" 2>"$job/stderr" || status=$?
    echo "exit $status" >"$job/status"
    ;;
  *) echo "unknown verb $verb" >&2; exit 2 ;;
esac
