#!/bin/sh
# A guarded change: the node puts files back by itself unless the workstation keeps in touch or confirms.
# usage: VERB NAME [ARG...]
#
# Format 1, in /var/lib/cpjoin/guards/NAME:
#   format, guard.sh   the format's number, and this script, which the timer runs
#   state              "armed": the timer runs; "held": only the workstation restores
#   timeout, beat      the timer fires when beat has not changed for timeout seconds
#   files/N/path       a protected path; files/N/backup is its old content, absent if it did not exist
#   parents            directories that did not exist, deepest first
#   kubelet            present if a restore must restart the kubelet
#   kubelet-before     "BOOT_ID PID" of the kubelet that ran as its files were written; a restore restarts any other
#   kubelet-started    "BOOT_ID PID TIME" of the restarted kubelet; its death fires the timer early
#   job.sh, job.in     a job that makes the change, and its input; "job.sh undo" precedes a restore, "job.sh undone" follows it
#   staged*            files that the job puts in place
#   job, job.log       the job's state (running, done or failed) and output; the timer waits while it runs
#   job.awaited        what the job waits for, if it says
#   abort              fires the timer at once
#   fired              all that is left of a guard that fired on a disk too full for its report
# When the timer fires, it says why in /var/lib/cpjoin/reports/NAME.
set -eu
verb=$1 name=$2
shift 2
home=/var/lib/cpjoin
dir=$home/guards/$name report=$home/reports/$name
unit=cpjoin-guard-$name.service job_unit=cpjoin-guard-$name-job.service units=/etc/systemd/system
gone=3

# uutils' sync flushes the whole machine unless it is given -d.
flush() { sync -d -- "$@"; }

# dash calls every failed write an "I/O error"; cat gives the reason.
write_line() { # FILE TEXT
  printf '%s\n' "$2" 2>/dev/null >"$1" || printf '%s\n' "$2" | cat >"$1" || { echo "cannot write $1" >&2; return 1; }
}

put() { # FILE TEXT
  write_line "$1.new" "$2"
  flush "$1.new"
  mv -f "$1.new" "$1"
}

tidy() { rmdir "$home/guards" "$home/reports" "$home" 2>/dev/null || true; }

# Takes the guard's lock, which keeps the timer and the workstation apart. Fails if the guard is gone.
lock() {
  [ -d "$dir" ] || return 1
  exec 9<"$dir"
  flock 9
  [ -e "$dir/state" ] || return 1
  [ "$(cat "$dir/format")" = 1 ] || { echo "guard $name was made by a newer cpjoin" >&2; exit 1; }
}

has_fired() { [ -e "$report" ] || [ -e "$dir/fired" ]; }

require() {
  lock && return
  if [ -s "$report" ]; then
    cat "$report" >&2
  elif has_fired; then
    echo "the node rolled back; its disk was too full to note why" >&2
  else
    echo "guard $name no longer exists" >&2
  fi
  exit $gone
}

create() {
  rm -rf "$dir" "$report"
  (umask 077 && mkdir -p "$dir/files")
  put "$dir/format" 1
  put "$dir/guard.sh" "$SELF"
  put "$dir/state" held
  lock
}

back_up() { # PATH ENTRY: an entry counts once it has its path
  [ ! -e "$2" ] || rm -rf "$2"
  mkdir "$2"
  if [ -e "$1" ]; then
    # A program is replaced whole and never edited, so a second name keeps it as well as a copy of 100 MB would.
    if [ ! -x "$1" ] || [ -z "$(find "$1" -maxdepth 0 -type f -size +10M)" ] || ! ln -- "$1" "$2/backup" 2>/dev/null; then
      cp -a -- "$1" "$2/backup"
    fi
    flush "$2/backup"
  fi
  write_line "$2/path" "$1"
}

protect() { # PATH...: side by side, since programs are large. The first backup of a path is the one that counts.
  nl='
'
  known=$nl number=1000 copiers='' failed=''
  for entry in "$dir"/files/*; do
    [ -s "$entry/path" ] || continue
    IFS= read -r path <"$entry/path"
    known=$known$path$nl number=$((${entry##*/} + 1))
  done
  [ $# -gt 0 ] || return 0
  resolved=$(realpath -m -- "$@")
  while IFS= read -r path; do
    case $known in *"$nl$path$nl"*) continue ;; esac
    [ ! -d "$path" ] || continue
    parent=${path%/*}
    while [ -n "$parent" ] && [ ! -e "$parent" ]; do
      printf '%s\n' "$parent" >>"$dir/parents"
      parent=${parent%/*}
    done
    back_up "$path" "$dir/files/$number" &
    known=$known$path$nl number=$((number + 1)) copiers="$copiers $!"
  done <<PATHS
$resolved
PATHS
  for copier in $copiers; do wait "$copier" || failed=yes; done
  [ -z "$failed" ] || exit 1
}

# The unit is on disk so that it survives a reboot. systemd loads a new unit on demand, so there is no
# daemon-reload, which can disturb running containers. A unit that a boot has loaded therefore stays in systemd's
# memory once its file has gone, and the condition keeps it from running.
arm() { # SECONDS
  put "$dir/timeout" "$1"
  cat /proc/uptime >"$dir/beat"
  cat >"$units/$unit" <<UNIT
[Unit]
Description=cpjoin: undo the change "$name" unless it is confirmed
RequiresMountsFor=$home
ConditionPathExists=$dir/state
StartLimitIntervalSec=0
[Service]
ExecStart=/bin/sh $dir/guard.sh timer $name
Restart=on-failure
RestartSec=5
UNIT
  mkdir -p "$units/multi-user.target.wants"
  ln -sf "../$unit" "$units/multi-user.target.wants/$unit"
  flush "$units/$unit" "$units" "$units/multi-user.target.wants"
  put "$dir/state" armed
  systemctl start "$unit" 9<&-
}

disarm() {
  [ -e "$units/$unit" ] || return 0
  [ "$verb" = timer ] || systemctl stop "$unit" 9<&-
  rm -f "$units/multi-user.target.wants/$unit" "$units/$unit"
}

discard() {
  # Without a report, a later confirm would take the undone change for one that it had kept. A rename needs no space.
  if [ "$verb" = timer ] && [ ! -e "$report" ]; then mv -f "$dir/state" "$dir/fired"; else rm -f "$dir/state"; fi
  flush "$dir"
  disarm
  if [ -e "$dir/fired" ]; then find "$dir" -mindepth 1 ! -name fired -delete; else rm -rf "$dir"; fi
  # Or a power cut brings back the unit, and backups that nothing would clear away.
  flush "$home/guards" "$units" "$units/multi-user.target.wants" 2>/dev/null || true
}

put_back() { # ENTRY
  IFS= read -r path <"$1/path"
  # Each guard has its own temporary, since several may restore in one directory at once.
  temporary=${path%/*}/.cpjoin-restore-$name
  if [ -e "$1/backup" ]; then
    cp -a -- "$1/backup" "$temporary"
    flush "$temporary"
    mv -fT -- "$temporary" "$path"
  else
    rm -rf --one-file-system -- "$path"
  fi
  # Format 1 lets a change set a protected file aside under this name.
  rm -f -- "${path%/*}/.cpjoin-new"
  [ ! -d "${path%/*}/" ] || flush "${path%/*}/"
}

restore() {
  if [ -e "$dir/job" ]; then
    systemctl stop "$job_unit" 2>/dev/null 9<&- || true
    sh "$dir/job.sh" undo "$dir" 9<&- || true
  fi
  for entry in "$dir"/files/*; do
    [ ! -s "$entry/path" ] || put_back "$entry"
  done
  if [ -e "$dir/parents" ]; then
    sort -ru "$dir/parents" | while IFS= read -r parent; do rmdir -- "$parent" 2>/dev/null || true; done
  fi
  if [ -e "$dir/kubelet" ] || kubelet_was_replaced; then
    systemctl reset-failed kubelet 2>/dev/null || true
    systemctl restart --no-block kubelet
  fi
  [ ! -e "$dir/job" ] || sh "$dir/job.sh" undone "$dir" 9<&- || true
  discard
}

# A kubelet that a reboot or a crash has started since the write runs on the new files.
kubelet_was_replaced() {
  [ -s "$dir/kubelet-before" ] &&
    [ "$(cat "$dir/kubelet-before")" != "$(cat /proc/sys/kernel/random/boot_id) $(systemctl show -p MainPID --value kubelet 9<&-)" ]
}

kubelet_died() {
  [ -e "$dir/kubelet-started" ] && read -r boot pid _ <"$dir/kubelet-started" || return 1
  read -r this_boot </proc/sys/kernel/random/boot_id
  [ "$boot" = "$this_boot" ] && [ ! -d "/proc/$pid" ]
}

note_kubelet() { # SINCE
  put "$dir/kubelet-started" "$(cat /proc/sys/kernel/random/boot_id) $(systemctl show -p MainPID --value kubelet) $1"
}

hold() {
  put "$dir/state" held
  flush "$dir"
  rm -f "$dir/kubelet-started"
  disarm
}

job_state() { cat "$dir/job" 2>/dev/null || echo none; }

# Counts seconds rather than reading a clock, which may jump, and starts afresh after a reboot.
timer() {
  quiet=0 seen=
  while sleep 1; do
    if ! lock || [ "$(cat "$dir/state")" != armed ]; then break; fi
    beat=$(cat "$dir/beat") reason=
    if [ "$beat" = "$seen" ]; then quiet=$((quiet + 1)); else quiet=0 seen=$beat; fi
    case $(job_state) in
      running) if systemctl is-active --quiet "$job_unit" 9<&-; then quiet=0; else reason="its job was cut short, as by a reboot or a power cut"; fi ;;
      failed) reason=$(cat "$dir/job.log") reason=${reason:-its job failed} ;;
    esac
    [ ! -e "$dir/abort" ] || reason="the workstation told it to"
    [ "$quiet" -lt "$(cat "$dir/timeout")" ] || reason="it heard nothing from the workstation for $quiet s"
    if kubelet_died; then reason="the kubelet exited after its restart"; fi
    if [ -n "$reason" ]; then
      # A full disk must not stand in the way of the restore.
      mkdir -p "$home/reports" || true
      {
        echo "the node rolled back, because $reason"
        case $(job_state) in
          none | done) [ ! -e "$dir/kubelet" ] || journalctl -u kubelet -n 12 -o cat --no-pager | cut -c 1-400 ;;
        esac
      } >"$report" 2>&1 || true
      restore
      break
    fi
    exec 9<&-
  done
  disarm
}

case $verb in
  begin) # SECONDS PATH...: 0 seconds starts no timer
    seconds=$1
    shift
    lock || create
    protect "$@"
    [ $# -eq 0 ] || flush "$dir"/files/*/path "$dir"/files/* "$dir/files" "$dir" "$home/guards" "$home" 2>/dev/null || sync -f "$dir"
    [ "$seconds" -eq 0 ] || arm "$seconds"
    ;;
  beat) require; cat /proc/uptime >"$dir/beat" ;;
  delete) # PATH...: only while their backups are there
    require
    cat /proc/uptime >"$dir/beat"
    for path; do rm -f -- "$path" && flush "${path%/*}/"; done
    ;;
  original) # PATH: prints what it held before the change
    require
    for entry in "$dir"/files/*; do
      if [ "$(cat "$entry/path")" = "$(realpath -m -- "$1")" ]; then exec cat "$entry/backup"; fi
    done
    exit 1
    ;;
  restart-kubelet) # TOKEN: detached, since the restart cuts the stream that asks for it
    require
    [ "$(cat "$dir/kubelet" 2>/dev/null)" != "$1" ] || exit 0
    rm -f "$dir/kubelet-started"
    put "$dir/kubelet" pending
    systemd-run --quiet --collect /bin/sh "$dir/guard.sh" restart-kubelet-now "$name" 9<&-
    put "$dir/kubelet" "$1"
    ;;
  restart-kubelet-now)
    require
    began=$(date +%s.%N)
    systemctl restart kubelet 9<&- || true
    note_kubelet "$began"
    ;;
  kubelet-started) # prints when, by the node's clock, if that kubelet still runs
    require
    if [ -e "$dir/kubelet-started" ] && ! kubelet_died; then cut -d ' ' -f 3 "$dir/kubelet-started"; fi
    ;;
  start-job) # SECONDS AFTERWARDS, with the script in base64 on stdin's first line, and then its input
    # Read before the lock is taken, which a stream that went silent would otherwise keep from the timer.
    IFS= read -r text
    input=$(cat)
    require
    # A try that was killed before it had started the job has left the state, but no unit and no log.
    if [ -e "$dir/job" ] && { [ -e "$dir/job.log" ] || systemctl is-active --quiet "$job_unit" 9<&-; }; then exit 0; fi
    put "$dir/job.sh" "$(printf %s "$text" | base64 -d)"
    put "$dir/job.in" "$input"
    [ "$(tail -n 1 "$dir/job.in")" = end ]
    # A kubelet that was restarted before the job is the job's to stop.
    rm -f "$dir/kubelet" "$dir/kubelet-started"
    put "$dir/job" running
    systemd-run --quiet --collect --unit "$job_unit" --setenv "CPJOIN_PACE=${CPJOIN_PACE:-1}" \
      /bin/sh "$dir/guard.sh" job "$name" "$1" "$2" 9<&-
    ;;
  job) # SECONDS AFTERWARDS: with "hold", the job's own success stops the timer
    began=$(date +%s.%N) status=0
    timeout "$1" sh "$dir/job.sh" apply "$dir" >"$dir/job.log" 2>&1 || status=$?
    require
    if [ $status -ne 0 ]; then put "$dir/job" failed && exit 0; fi
    note_kubelet "$began"
    put "$dir/job" "done"
    [ "$2" != hold ] || hold
    ;;
  await-job) # [AWAITED]: waits a while for the job to succeed or be undone, or to wait for something other than AWAITED.
    # It prints the job's state, and then its output or, while it runs, what it waits for.
    # On a slow node, each look takes much of the processor from the job.
    if [ "${CPJOIN_PACE:-1}" -gt 2 ]; then looks=10 pause=2; else looks=200 pause=0.1; fi
    for _ in $(seq $looks); do
      if [ -e "$dir/abort" ] || [ "$(job_state)" = running ] || [ "$(job_state)" = failed ]; then sleep $pause; else break; fi
      [ $# -eq 0 ] || [ "$(cat "$dir/job.awaited" 2>/dev/null)" = "$1" ] || break
    done
    require
    state=$(job_state)
    [ ! -e "$dir/abort" ] || state=failed
    echo "$state"
    if [ "$state" = running ]; then cat "$dir/job.awaited"; else cat "$dir/job.log"; fi 2>/dev/null || true
    ;;
  abort) require; put "$dir/abort" yes; arm "$(cat "$dir/timeout")" ;;
  hold) require; hold ;;
  confirm) if lock; then discard; elif has_fired; then require; else disarm; rm -rf "$dir"; fi; tidy ;;
  restore) if lock; then restore; else disarm; rm -rf "$dir"; fi; rm -f "$report"; tidy ;;
  list) # a guard that has fired is listed until a restore clears its report
    for entry in "$home"/reports/*; do [ ! -e "$entry" ] || echo "${entry##*/} fired"; done
    for entry in "$home"/guards/*; do
      [ ! -e "$entry/fired" ] || echo "${entry##*/} fired"
      [ ! -e "$entry/state" ] || echo "${entry##*/} $(cat "$entry/state")"
    done
    ;;
  timer) timer ;;
  *) echo "unknown verb $verb" >&2; exit 2 ;;
esac
