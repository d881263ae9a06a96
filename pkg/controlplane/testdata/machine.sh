#!/bin/sh
# A node in the working directory, put before a window's script. It replaces the programs that would touch the real
# machine, and notes in ./events what they were asked. Time passes, and the kubelet acts, only while the script sleeps.
#
# A manifest here is a command line. These flags say how its container behaves:
#   --exits     it exits at once
#   --sick      it runs, but is never healthy
#   --takes=N   it is healthy N seconds after its start
#   --needs-etcd  it exits unless etcd is healthy, and that kubelet then never starts it again
#   --deaf      it ignores SIGTERM
#   --busy=N    it ignores SIGTERM too, and its requests have drained N seconds later
#   --closes=N  it ignores SIGTERM too, and closes its database N seconds later
#   --minor=N   etcd raises its data to that version, and exits if that is higher already
# A kubelet whose program holds "exits" does so after a moment.
event() { echo "$*" >>events; }

spawn() { # CGROUP WORD...: sets $spawned
  read -r spawned <last-pid
  echo $((spawned += 1)) >last-pid
  mkdir "proc/$spawned"
  : >"proc/$spawned/exe"
  echo "0::/kubepods/$1-id$spawned.scope" >"proc/$spawned/cgroup"
  shift
  printf '%.15s\n' "$1" >"proc/$spawned/comm"
  printf '%s\0' "$@" >"proc/$spawned/cmdline"
  echo "$*" >"proc/$spawned/words"
  read -r born _ <proc/uptime
  echo "$spawned (-) S 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 ${born%.*}00 0" >"proc/$spawned/stat"
  echo "$spawned" >"pids/$1"
}

words_of() { # NAME: sets $its_pid and $its_words, or fails if it does not run
  [ -e "pids/$1" ] && read -r its_pid <"pids/$1" && [ -e "proc/$its_pid" ] && read -r its_words <"proc/$its_pid/words"
}

start_container() { # WORD...
  event "start $*"
  spawn "pod-$1" "$@"
  rm -f "var/log/containers/$1-n1_kube-system_$1-"*
  echo "0 stderr F the last words of $1" >"logs/$spawned"
  # Files' times are coarse, and the link must be newer than all that came before it.
  env sleep 0.02
  ln -s "$PWD/logs/$spawned" "var/log/containers/$1-n1_kube-system_$1-id$spawned.log"
  read -r stored <etcd-minor
  case $* in
    *--exits*) rm -r "proc/$spawned" ;;
    *--needs-etcd*) serves etcd || { rm -r "proc/$spawned" && cp pids/kubelet "backoff-$1"; } ;;
    *--closes=*) mkdir "proc/$spawned/fd" && ln -s /data/member/snap/db "proc/$spawned/fd/7" ;;
    *--minor=*) if [ "${2#*=}" -lt "$stored" ]; then rm -r "proc/$spawned"; else echo "${2#*=}" >etcd-minor; fi ;;
  esac
}

sync_pods() (
  words_of kubelet || return 0
  read -r program <bin/kubelet
  [ "$program" != exits ] || { rm -r "proc/$its_pid" && return; }
  seen=
  for manifest in etc/kubernetes/manifests/*; do
    read -r line <"$manifest"
    name=${line%% *}
    case $seen in *" $name "*) continue ;; *) seen="$seen $name " ;; esac
    if words_of "$name"; then
      [ "$its_words" != "$line" ] || continue
      event "the kubelet stops $name"
      rm -r "proc/$its_pid"
    fi
    ! cmp -s pids/kubelet "backoff-$name" || continue
    # shellcheck disable=SC2086 # words are meant
    start_container $line
  done
)

sleep() (
  read -r seconds _ <proc/uptime
  whole=${1%.*}
  echo "$((${seconds%.*} + (whole > 0 ? whole : 1))).00 0" >proc/uptime
  if [ -e drains ] && read -r victim when <drains && [ "${seconds%.*}" -ge "$when" ]; then
    event "requests have drained" && rm drains
    : >drained
  fi
  if [ -e closes ] && read -r victim when <closes && [ "${seconds%.*}" -ge "$when" ]; then
    event "the database is closed" && rm closes "proc/$victim/fd/7"
  fi
  sync_pods
)

kill() ( # -SIGNAL PID...
  how=${1#-}
  shift
  for victim; do
    read -r words <"proc/$victim/words"
    event "$how ${words%% *}"
    read -r seconds _ <proc/uptime
    case "$how $words" in
      TERM*--deaf*) ;;
      TERM*--closes=*) echo "$victim $((${seconds%.*} + ${words##*=}))" >closes ;;
      TERM*--busy=*) echo "$victim $((${seconds%.*} + ${words##*=}))" >drains ;;
      *) rm -r "proc/$victim" ;;
    esac
  done
)

systemctl() (
  case $1 in
    show) cat pids/kubelet ;;
    stop | start | restart)
      event "$1 kubelet"
      ! words_of kubelet || rm -r "proc/$its_pid"
      [ "$1" = stop ] || spawn kubelet kubelet
      ;;
  esac
)

serves() {
  words_of "$1" || return 1
  case $its_words in
    *--sick*) false ;;
    *--takes=*) [ "$(cut -d . -f 1 proc/uptime)" -ge $(($(cut -d ' ' -f 22 "proc/$its_pid/stat") / 100 + ${its_words##*=})) ] ;;
  esac
}

curl() (
  case $* in
    *:2381/*) serves etcd ;;
    */proxy/healthz) serves etcd && serves kube-apiserver && serves kubelet ;;
    *:6443/*) serves etcd && serves kube-apiserver ;;
    *:10257/*) serves kube-controller-manager ;;
    *:10259/*) serves kube-scheduler ;;
    *) false ;;
  esac && echo 200
)

mv() { case $* in *"/.cpjoin-"*) event swap ;; esac && env mv "$@"; }
sh() { cat >rules && event "$4 steering" && [ ! -e no-firewall ]; } # -c SCRIPT NAME VERB
# As a real API server does, it closes one connection to etcd when it is told to stop, and two once it has drained.
ss() (
  words_of kube-apiserver || return 0
  if [ -e drained ]; then first=4; elif [ -e drains ]; then first=2; else first=1; fi
  for port in $(seq $first 9); do echo "0 0 127.0.0.1:4000$port 127.0.0.1:2379 users:((\"kube-apiserver\",pid=$its_pid,fd=7))"; done
)
kubectl() { false; }
journalctl() { echo "the last words of the kubelet"; }
sync() { :; }
timeout() { false; }
