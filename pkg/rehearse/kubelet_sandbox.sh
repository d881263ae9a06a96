#!/bin/sh
# usage: kubelet|foreign
# Runs programs where they can change nothing. It has its own processes, network and mounts, sees the node's files
# read-only, and keeps what it writes in memory, so all of it is gone when its first process ends.
# "foreign" is for a unit's other programs, which might do anything: they reach no socket or disk either.
#
# Standard input has a line "KIND VALUE" for each order, with the escapes of printf's %b:
#   writable DIR      put a layer in memory over DIR. Prints "readonly base64(DIR)" if the node cannot write there
#   path PATH         name a file, and
#   content TEXT      show it with this content
#   stub PROGRAM      replace a program by one that only notes how it was called
#   variable NAME=VALUE, directory DIR, word WORD, and then
#   run SECONDS       run the words so far. Prints "ran STATUS base64(OUTPUT) PACKETS_REFUSED"
#   conditions -      judge the words so far as a unit's conditions. Prints "unmet base64(OUTPUT)" unless they pass
#   compiled PROGRAM  print "script" and stop if PROGRAM is not a compiled program
#   exists PATH       print "absent base64(PATH)" if it does not
# At the end, prints "called base64(WORDS) base64(VARIABLES)" for each stub that was.
set -eu
[ -n "${PRIVATE:-}" ] ||
  PRIVATE=yes exec unshare -m -n -i -u -p -f --propagation slave timeout -s KILL $((50 * ${CPJOIN_PACE:-1})) sh -c "$SELF" "$0" "$@"
mode=$1 scratch=/dev/shm count=0 directory=/
mount() { command mount -n "$@"; }
encode() { printf %s "$1" | base64 -w0; }
decode() { case $1 in *\\*) value=$(printf '%b.' "$1") && value=${value%.} ;; *) value=$1 ;; esac }

# /proc is kept, since the node may have files mounted over parts of it.
# The kubelet stops before it looks at pods' volumes. There may be hundreds, and a remote one may hang.
skip='^[^ ]+ (/dev/shm |[^ ]+ (autofs|nsfs|devpts|mqueue) )'
[ "$mode" = foreign ] || skip="$skip"'|^[^ ]+ [^ ]*/(pods|plugins|containerd|containers|docker)/|^[^ ]+ [^ ]+ (nfs4?|cifs|ceph|fuse[^ ]*) '
mounts=$(grep -vE "$skip" /proc/self/mounts | cut -d ' ' -f 2,4 | sed 's/\\/\\0/g')
mount -t tmpfs -o mode=700 cpjoin $scratch
touch $scratch/variables $scratch/layers
[ "$mode" != foreign ] || mount --make-rprivate /
while read -r target options; do
  case $options in ro | ro,*) continue ;; esac
  decode "$target"
  # With "bind", only this namespace's view changes. A mount that another hides cannot be reached anyway.
  mount -o remount,bind,ro none "$value" 2>$scratch/output || ! mountpoint -q "$value" || { cat $scratch/output >&2 && exit 1; }
done <<END
$mounts
END

layered() { # PATH: whether writing to it stays in memory
  real=$(readlink -f "$1")
  while read -r top; do
    case $real/ in "$top"/*) [ ! -w "$real" ] || return 0 ;; esac
  done <$scratch/layers
  return 1
}

writable() { # DIR, or the nearest above it that exists
  dir=$1
  while [ ! -d "$dir" ]; do dir=$(dirname "$dir"); done
  dir=$(readlink -f "$dir")
  if [ "$dir" = / ] || layered "$dir"; then return; fi
  layer=$scratch/$((count += 1))
  mkdir "$layer" "$layer/upper" "$layer/work" "$layer/merged"
  (cd "$dir" && mount -t overlay -o "lowerdir=.,upperdir=$layer/upper,workdir=$layer/work" cpjoin "$layer/merged")
  # A layer hides the mounts below it.
  [ "$dir" = /run ] || printf '%s\n' "$mounts" | while read -r target _; do
    case $target in "$dir"/pods/* | "$dir"/plugins/* | *\\*) ;; "$dir"/*) mount --bind "$target" "$layer/merged${target#"$dir"}" || true ;; esac
  done
  mount --rbind "$layer/merged" "$dir"
  printf '%s\n' "$dir" >>$scratch/layers
}

stub() { # PROGRAM
  program=$(command -v "$1") && compiled "$program" || return 0
  layer=$scratch/$((count += 1))
  : >"$layer.real"
  mount --bind "$program" "$layer.real"
  cat >"$layer" <<END
#!/bin/sh
[ "\${1:-}" != --version ] || exec $layer.real --version
printf '%s\\0' "\$0" "\$@" >$layer.words
/usr/bin/env -0 >$layer.variables
END
  chmod --reference="$program" "$layer"
  mount --bind "$layer" "$program"
}

compiled() { [ "$(head -c 4 "$1" 2>/dev/null | tail -c 3 | tr -d '\0')" = ELF ]; }

# The kubelet needs CAP_SYSLOG to open /dev/kmsg. An old setpriv cannot say "all but" on a newer kernel.
dropped=-sys_admin,-sys_module,-sys_boot,-sys_time,-sys_rawio,-sys_ptrace,-sys_nice,-sys_resource,-net_admin,-mknod,-mac_admin,-audit_control
if [ "$mode" = foreign ]; then
  dropped=$dropped,-syslog,-dac_read_search
  # No socket can be reached through a layer.
  for dir in /run /tmp; do writable $dir; done
  sed -n 's|^[^/@]* \(/.*\)|\1|p' /proc/1/net/unix | sort -u | while read -r socket; do
    case $socket in /run/* | /var/run/*) ;; *) [ ! -S "$socket" ] || mount --bind /dev/null "$socket" ;; esac
  done
  for device in null zero random urandom; do mount --bind /dev/$device /dev/$device; done
  mount -o remount,bind,ro,nodev none /dev
fi

run() { # SECONDS WORD...
  seconds=$(($1 * ${CPJOIN_PACE:-1})) status=0
  shift
  # The variables may be secret, so they stay off command lines.
  # shellcheck disable=SC2016 # the inner shell expands them
  timeout -s KILL "$seconds" setpriv --no-new-privs --bounding-set "$dropped" --inh-caps "$dropped" env -i "PATH=$PATH" sh -c '
    while IFS= read -r line; do export "$(printf %b "$line")"; done <"$1"
    cd "$2" && shift 2 && exec "$@"' sh $scratch/variables "$directory" "$@" >$scratch/output 2>&1 </dev/null || status=$?
  refused=$(grep '^Ip: [0-9]' /proc/net/snmp | cut -d ' ' -f 13)
  echo "ran $status $(tail -c 262144 $scratch/output | base64 -w0) $refused"
}

set --
while IFS= read -r line && [ "$line" != end ]; do
  raw=${line#* }
  case $line in content\ * | variable\ *) ;; *) decode "$raw" ;; esac
  case ${line%% *} in
  writable)
    [ ! -d "/proc/1/root$value" ] || [ -w "/proc/1/root$value" ] || echo "readonly $(encode "$value")"
    writable "$value"
    ;;
  path) file=$value ;;
  content)
    if [ -e "$file" ] && ! layered "$file"; then
      layer=$scratch/$((count += 1))
      : >"$layer"
      mount --bind "$layer" "$file"
    elif [ ! -e "$file" ]; then
      writable "${file%/*}/"
      mkdir -p "${file%/*}/"
      rm -f "$file"
    fi
    printf %b "$raw" >"$file"
    ;;
  stub) stub "$value" ;;
  variable) printf '%s\n' "$raw" >>$scratch/variables ;;
  directory) directory=$value ;;
  word) set -- "$@" "$value" ;;
  run)
    run "$value" "$@"
    set --
    ;;
  conditions)
    writable /tmp
    output=$(systemd-analyze condition "$@" 2>&1) || echo "unmet $(encode "$output")"
    set --
    ;;
  compiled) if program=$(command -v "$value") && [ -x "$program" ] && ! compiled "$program"; then echo script && exit; fi ;;
  exists) [ -e "$value" ] || echo "absent $(encode "$value")" ;;
  esac
done
[ "$line" = end ]
for words in "$scratch"/*.words; do
  [ ! -f "$words" ] || echo "called $(base64 -w0 <"$words") $(base64 -w0 <"${words%.*}.variables")"
done
