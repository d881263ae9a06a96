#!/bin/sh
# usage: keep|use PREPARED WORK_DIR VERSION...
# keep makes PREPARED hold those versions of WORK_DIR, and no others. use gives WORK_DIR those that it lacks.
# Both make hard links, so a run can verify, replace and delete its own copy, and leave the other whole.
#
# Format 1, in PREPARED:
#   format     holds 1
#   VERSION/   what pkg/release has staged for it: bin/, and packages/ on a node that uses packages
set -eu
verb=$1 prepared=$2 work=$3
shift 3
umask 077

# The destination appears whole or not at all. A note of apt's holds belongs to the run that made it.
link() { # FROM TO
  new=$work/.linking
  rm -rf --one-file-system -- "$new"
  cp -al -- "$1" "$new" 2>/dev/null || { rm -rf --one-file-system -- "$new" && cp -a -- "$1" "$new"; }
  rm -f -- "$new/holds"
  rm -rf --one-file-system -- "$2"
  mv -T -- "$new" "$2"
}

mkdir -p -- "$work"
case $verb in
  use)
    for version; do
      [ -e "$work/$version" ] || [ ! -d "$prepared/$version" ] || link "$prepared/$version" "$work/$version"
    done
    ;;
  keep)
    mkdir -p -- "$prepared"
    echo 1 >"$work/.format"
    sync -d -- "$work/.format"
    mv -fT -- "$work/.format" "$prepared/format"
    for old in "$prepared"/v*; do
      case " $* " in *" ${old##*/} "*) ;; *) rm -rf --one-file-system -- "$old" ;; esac
    done
    for version; do link "$work/$version" "$prepared/$version"; done
    ;;
  *) echo "unknown verb $verb" >&2 && exit 1 ;;
esac
