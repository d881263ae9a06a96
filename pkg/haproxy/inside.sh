#!/bin/sh
# usage: VERB POD_UID PATH, with a configuration on stdin. PATH is the file's name inside the pod.
#   validate   has the pod's own haproxy check the configuration in that file's place. Prints "none" if no haproxy runs there.
#   reads      fails unless a process of the pod has that configuration at PATH. Prints "haproxy" if it is one.
set -eu
verb=$1 uid=$2 path=$3

# The kubelet mounts files from the pod's directory into each container, whatever the runtime and the cgroup driver.
pid='' any=''
# shellcheck disable=SC2013 # the names have no spaces
for mounts in $(grep -lsE "/pods/$uid/(etc-hosts|containers/)" /proc/[0-9]*/mountinfo || true); do
  process=${mounts%/mountinfo}
  [ -e "$process/root$path" ] || continue
  any=${process#/proc/}
  case $(cat "$process/comm" 2>/dev/null) in haproxy*) pid=$any ;; esac
done

if [ "$verb" = reads ]; then
  [ -n "$any" ] || { echo "no process of the pod runs" >&2; exit 1; }
  [ "$(sha256sum)" = "$(sha256sum <"/proc/${pid:-$any}/root$path")" ] || { echo "the pod still has the old $path" >&2; exit 1; }
  [ -z "$pid" ] || echo haproxy
  exit 0
fi
[ -n "$pid" ] || { cat >/dev/null; echo none; exit 0; }

# The copy is in the pod's own memory, which is writable even where its root is not.
root=/proc/$pid/root
copy=$(mktemp "$root/dev/shm/cpjoin.XXXXXX")
trap 'rm -f "$copy"' EXIT
cat >"$copy"
user=$(stat -c %u:%g "/proc/$pid")
while read -r key _ id _; do
  case $key in Uid:) user=$id:${user#*:} ;; Gid:) user=${user%:*}:$id ;; esac
done <"/proc/$pid/status"
# The image's program never gets the node's root.
[ "${user%:*}" != 0 ] || user=65534:65534
chown -h "$user" "$copy"

# The same files as the running haproxy has, in the same order.
set --
previous='' used=''
while IFS= read -r word; do
  if [ "$previous" = -f ]; then
    for file in "$root$word" "$root${word%/}"/*.cfg; do
      [ -f "$file" ] || continue
      if [ "$file" = "$root$path" ]; then file=$copy used=yes; fi
      set -- "$@" -f "${file#"$root"}"
    done
  fi
  previous=$word
done <<WORDS
$(tr '\0' '\n' <"/proc/$pid/cmdline")
WORDS
[ -n "$used" ] || set -- -f "${copy#"$root"}"

program=$(readlink "/proc/$pid/exe")
# A configuration may name the container's variables.
while IFS= read -r variable; do
  case ${variable%%=*} in
    '' | PATH | LD_* | GCONV_PATH | IFS | [!A-Z]* | *[!A-Z0-9_]*) ;;
    *) export "${variable?}" ;;
  esac
done <<VARIABLES
$(tr '\0' '\n' <"/proc/$pid/environ")
VARIABLES
timeout $((20 * ${CPJOIN_PACE:-1})) nsenter -t "$pid" -m -n -r -w -S "${user%:*}" -G "${user#*:}" -- "$program" -c "$@" >&2 </dev/null
