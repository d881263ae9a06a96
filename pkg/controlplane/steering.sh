#!/bin/sh
# usage: look PORT | start SECONDS [PID...] | await SECONDS | stop
# Steers new connections away from the node's API server. A transient unit takes the rules away again once those
# processes have ended and an API server is ready, or after SECONDS. Nothing is on disk, so a reboot ends it too.
# start and look read a "KEY VALUE" a line, which steering.go writes. processes.sh and request.sh are put before this text.
#
# In /run/cpjoin-api-port:
#   steering.sh, input   this script and its input
#   terms                "DEADLINE PID...", the deadline in hundredths of a second since the boot
#   loaded               "nft" or "iptables", while there may be rules
#   steering             present while all of them are in place
#   watched              present until the unit has decided to end
# shellcheck disable=SC2034 # processes.sh reads the input
set -euf
verb=$1
shift
dir=/run/cpjoin-api-port unit=cpjoin-api-port.service
# How long the unit waits for the relay's short connections, so that it usually leaves nothing running.
relay_grace=200

# The lock is on a directory that is always there, so that it leaves no file.
lock() { exec 9</etc/kubernetes && flock 9; }
input_on_disk() { cat "$dir/input" 2>/dev/null || true; }

load() { # MARK_FILE
  if command -v nft >/dev/null && echo nft >"$1" && values nft | nft -f -; then return; fi
  echo iptables >"$1"
  values iptables | while read -r command; do $command || exit 1; done
}

# Status 4 means that another program held iptables' lock, and any other that the rule is gone.
delete_rule() { # COMMAND
  for _ in $(seq 15); do
    $1 2>/dev/null || [ $? -eq 4 ] || return 0
  done
  return 1
}

# One by one, since a firewall's reload may have taken some away. A failure keeps the record of them, for the next stop.
unload() {
  case $(cat "$dir/loaded" 2>/dev/null) in
    iptables) values iptables | tac | sed 's/ -[IA] / -D /' | while read -r command; do delete_rule "$command" || exit 1; done ;;
    *) for family in ip ip6; do nft delete table $family cpjoin 2>/dev/null || true; done ;;
  esac
  rm -f "$dir/loaded"
}

# Each steering has a relay of its own, since an earlier one may still carry connections.
relay() { echo "cpjoin-api-relay-$(values relay-port)$1"; } # SUFFIX

start_relay() {
  [ -n "$(values relay-listen)" ] || return 0
  systemctl stop "$(relay -end.service)" 2>/dev/null || true
  ! systemctl is-active --quiet "$(relay .socket)" || return 0
  # shellcheck disable=SC2046 # one word per address
  systemd-run --quiet --collect --unit "$(relay '')" --description "cpjoin: relay to another API server" -p LimitNOFILE=65536 \
    $(values relay-listen | sed 's/^/--socket-property=ListenStream=/') --socket-property=Transparent=yes \
    --socket-property=NoDelay=yes "$(values relay-program)" --connections-max=10000 "$(values relay-to)"
}

# Sets $has_connections to the command that tells. The proxy has pipes only for connections.
relay_is_busy() {
  pid=$(systemctl show -p MainPID --value "$(relay .service)")
  has_connections="find /proc/${pid:-0}/fd -lname 'pipe:*' 2>/dev/null | grep -q ."
  sh -c "$has_connections"
}

# Cutting a connection could fail a request, so the relay ends with its last one, as the kernel's translations do.
release_relay() {
  [ -n "$(values relay-listen)" ] || return 0
  units="$(relay .socket) $(relay .service)"
  # shellcheck disable=SC2086 # two words
  { relay_is_busy && systemd-run --quiet --collect --unit "$(relay -end)" \
    --description "cpjoin: stop the relay once it has no connection" \
    /bin/sh -c "while $has_connections; do sleep 2; done; systemctl stop $units" 9<&-; } ||
    systemctl stop $units 2>/dev/null || true
}

clear() {
  input=$(input_on_disk)
  unload
  release_relay
  rm -rf "$dir"
}

stop() {
  [ ! -d "$dir" ] || systemctl stop $unit 2>/dev/null || true
  clear
}

# The unit starts before the first rule, so that none can outlive a start that is cut short.
start() { # SECONDS PID...
  wanted=$(cat) seconds=$1
  shift
  lock
  if [ "$(input_on_disk)" != "$wanted" ] || [ ! -e "$dir/watched" ] || ! systemctl is-active --quiet $unit; then
    stop
    (umask 077 && mkdir "$dir")
    printf '%s\n' "$SELF" >"$dir/steering.sh"
    printf '%s\n' "$wanted" >"$dir/input"
    : >"$dir/watched"
    systemd-run --quiet --collect --unit $unit --description "cpjoin: steer the API port until its server is ready" \
      --setenv "CPJOIN_PACE=${CPJOIN_PACE:-1}" -p "ExecStopPost=/bin/sh $dir/steering.sh clear" /bin/sh "$dir/steering.sh" watch 9<&- || { clear && exit 1; }
  fi
  input=$wanted
  echo "$(($(now) + seconds * 100)) $*" >"$dir/terms"
  [ ! -e "$dir/steering" ] || return 0
  # The kernel forwards most without the relay.
  if { start_relay 9<&- || [ "$(values mode)" = forward ]; } && load "$dir/loaded"; then : >"$dir/steering"; else stop && exit 1; fi
}

is_ready() { [ -n "$probe" ] && printf '%s\n' "$probe" | { read -r address port server path && request "$address" "$port" "$server" "$path"; }; }

watch() {
  input=$(input_on_disk)
  probe=$(values probe)
  # Each look takes processor time from the server that is starting. Only a refusal must end at once.
  if [ "$(values mode)" = refuse ]; then pause=0.2; else pause=0.8; fi
  while nap $pause; do
    lock
    deadline=0 replaced=
    [ ! -e "$dir/terms" ] || read -r deadline replaced <"$dir/terms"
    if [ ! -e "$dir/steering" ]; then
      if [ "$(now)" -ge "$deadline" ] || ! relay_is_busy; then break; fi
    elif [ "$(now)" -ge "$deadline" ] || { ! alive "$replaced" && is_ready; }; then
      rm "$dir/steering"
      unload
      echo $(($(now) + relay_grace)) >"$dir/terms"
      [ -n "$(values relay-listen)" ] || break
    fi
    exec 9<&-
  done
  rm "$dir/watched"
}

# Not the whole rule set, which kube-proxy can make huge.
forward_rules() {
  nft list chains | while read -r kind first second rest; do
    case $kind in table) table="$first $second" ;; chain) chain=$first ;; type) case $rest in forward\ *) echo "$table $chain" ;; esac ;; esac
  done | while read -r family table chain; do nft list chain "$family" "$table" "$chain"; done
  iptables -w 5 -S FORWARD || true
}

# Loads each mode's rules in a network namespace of its own, where they touch no packet.
look() { # PORT
  all=$(cat)
  for mode in forward relay; do
    printf '%s\n' "$all" | sed -n "s/^$mode //p" | unshare -n sh -c "$SELF" api-port rehearse 2>/dev/null && echo "loads $mode" &
  done
  for program in /usr/lib/systemd/systemd-socket-proxyd /lib/systemd/systemd-socket-proxyd; do
    [ ! -x $program ] || echo "relay-program $program"
  done
  forward_rules 2>/dev/null | sed 's/^[[:space:]]*/forward-rule /'
  if ss -Htnp state established "dst [::1]:$1" | grep -qF '"kube-apiserver"'; then echo calls-itself-on-v6; fi
  wait
}

case $verb in
  start) start "$@" ;;
  await) # SECONDS: lets it end by itself if it does so in that time
    end=$(($(now) + $1 * 100))
    while [ -e "$dir/watched" ] && [ "$(now)" -lt $end ]; do nap 0.05; done
    lock && stop
    ;;
  stop) lock && stop ;;
  look) look "$1" ;;
  rehearse) input=$(cat) && load /dev/null ;;
  watch) watch ;;
  clear) clear ;;
  *) echo "unknown verb $verb" >&2; exit 2 ;;
esac
