#!/bin/sh
# usage: DIR VERSION PROGRAM=SHA256...
# Moves each program to DIR/bin once its checksum and version are right. It comes from DIR/incoming, or from below
# the URL on stdin, if there is one. The checksum "packaged" stands for that of the file which a package gave.
# Prints a line for each program: its name and "ready", "missing", "corrupt", "version TEXT" or "unrunnable TEXT".
set -eu
dir=$1 version=$2
shift 2
IFS= read -r url || true
umask 077
mkdir -p -- "$dir/bin" "$dir/incoming"
chmod 700 -- "$dir"
cd -- "$dir"

checksum() {
  # OpenSSL uses the processor's SHA instructions, which many builds of sha256sum do not.
  digest=$(openssl dgst -sha256 -r "$1" 2>/dev/null) || digest=$(sha256sum "$1")
  echo "${digest%% *}"
}

# The URL may hold a password, so it goes on no command line, and what the tools say is dropped.
download() { # FILE
  status=0
  if command -v curl >/dev/null; then
    printf 'url = "%s"\n' "$url/$program" |
      curl -K - -gfsL --connect-timeout 3 --speed-limit 10000 --speed-time 15 -o "$1" 2>/dev/null || status=$?
    unwritable=23
  else
    printf '%s\n' "$url/$program" |
      wget -i - -q --no-hsts --tries 1 --dns-timeout 3 --connect-timeout 3 --read-timeout 15 -O "$1" 2>/dev/null || status=$?
    unwritable=3
  fi
  # Another write shows why the disk refused.
  [ "$status" -ne "$unwritable" ] || head -c 1048576 /dev/zero >>"$1" || exit 1
  return "$status"
}

printed_version() { # FILE
  case $program in
    kubeadm) "$1" version -o short ;;
    kubelet) "$1" --version ;;
    kubectl) "$1" version --client ;;
  esac
}

accept() { # FILE
  chmod 755 "$1"
  if ! said=$(printed_version "$1" 2>&1); then
    echo "$program unrunnable $(printf %s "$said" | tr -c '[:print:]' ' ' | cut -c 1-300)"
  else
    said=$(printf '%s\n' "$said" | grep -Eo 'v[0-9]+\.[0-9]+\.[0-9]+[-+.0-9A-Za-z]*' | head -n 1)
    if [ "${said%%+*}" = "$version" ]; then
      [ "$1" = "bin/$program" ] || mv -fT "$1" "bin/$program"
      # Nobody waits for the disk: a later run checks the sum again, and a window syncs what it installs.
      sync -d "bin/$program" >/dev/null 2>&1 </dev/null &
      echo "$program ready"
      return
    fi
    echo "$program version ${said:-none}"
  fi
  rm -f "$1"
}

stage() {
  program=${1%=*} want=${1#*=}
  new=incoming/$program.$$
  trap 'rm -f "$new"' EXIT
  trap 'exit 143' TERM
  [ ! -e "incoming/$program" ] || mv -fT "incoming/$program" "$new"
  if [ "$want" = packaged ]; then
    [ ! -e "$new" ] || { checksum "$new" >"$program.sha256"; accept "$new"; return; }
    want=$(cat "$program.sha256" 2>/dev/null) || true
  fi
  if [ -e "bin/$program" ]; then
    [ "$(checksum "bin/$program")" != "$want" ] || { accept "bin/$program"; return; }
    rm -f "bin/$program"
  fi
  if [ ! -e "$new" ] && { [ -z "$url" ] || ! download "$new"; }; then
    echo "$program missing"
  elif [ "$(checksum "$new")" != "$want" ]; then
    echo "$program corrupt"
  else
    accept "$new"
  fi
}

workers='' failed=0
for wanted; do
  stage "$wanted" &
  workers="$workers $!"
done
for worker in $workers; do wait "$worker" || failed=1; done
exit $failed
