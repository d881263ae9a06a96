#!/bin/sh
# usage: download|install|pinned DIR X.Y.Z KUBEADM_PACKAGE KUBELET_PACKAGE KUBECTL_PACKAGE
# The last is empty if no package owns kubectl. This runs after apt.sh or dnf.sh, which define the functions it lacks.
#
# download fills DIR/packages, and extracts the programs that DIR/bin lacks to DIR/incoming. It installs nothing.
# install switches the node's repository and installs what is in DIR/packages.
# pinned, for apt and after download, prints the older kubelet that a pin would bring back once that is done.
set -eu
verb=$1 dir=$2 version=$3 kubeadm_package=$4 kubelet_package=$5 kubectl_package=${6:-kubectl}
owned=$(printf '%s\n' "$4" "$5" "${6-}" | sort -u)
minor=${version#1.}
minor=${minor%%.*}
work=$dir/packages
# As in pkgs.k8s.io/core:/stable:/v1.34/deb/. Some mirrors drop or encode the colons.
per_minor='core(:|%3[aA])?/stable(:|%3[aA])?/v1\.'

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

logged() { "$@" >"$work/log" 2>&1 </dev/null; }

# The end of the last logged command's output, without the credentials that a URL may hold.
complaint() { tail -n 12 "$work/log" | sed -E 's#://[^/ ]*@#://#g' | cut -c 1-300; }

names_minor() { grep -Eqs "^[^#]*$per_minor$1/" "$2"; } # MINOR FILE

# Prints the minor whose repository is to become the target's: the newest older one, or else the oldest.
# Only one changes, and none if the target's is listed, since apt refuses two entries that differ in their options.
outgoing_minor() {
  listed=$(repository_files | while IFS= read -r file; do sed 's/#.*//' "$file" && echo; done |
    grep -Eo "${per_minor}[0-9]+/" | sed 's/.*\.//; s,/,,' | sort -nu)
  chosen=
  for candidate in $listed; do
    [ "$candidate" -ne "$minor" ] || return 0
    if [ "$candidate" -lt "$minor" ] || [ -z "$chosen" ]; then chosen=$candidate; fi
  done
  echo "$chosen"
}

switched() { sed -E "/^[[:space:]]*#/!s,($per_minor)${outgoing:-$minor}/,\\1$minor/,g" "$1"; }

# Copies the repository files, switched, to $work/all, and those that name the target's minor to $work/kubernetes too.
copy_repositories() {
  mkdir "$work/all" "$work/kubernetes"
  outgoing=$(outgoing_minor) count=100
  repository_files | while IFS= read -r file; do
    name=$((count += 1)).${file##*.}
    switched "$file" >"$work/all/$name"
    ! names_minor "$minor" "$work/all/$name" || cp "$work/all/$name" "$work/kubernetes/"
  done
}

switch_repositories() {
  outgoing=$(outgoing_minor)
  [ -n "$outgoing" ] || return 0
  repository_files | while IFS= read -r file; do
    names_minor "$outgoing" "$file" || continue
    file=$(realpath -- "$file")
    new=${file%/*}/.cpjoin-new
    cp -a -- "$file" "$new"
    switched "$file" >"$new" || { rm -f -- "$new"; exit 1; }
    sync -d -- "$new"
    mv -fT -- "$new" "$file"
    sync -d -- "${file%/*}"
  done
}

downloaded() {
  [ "$(cat "$work/for" 2>/dev/null)" = "$version $owned" ] && (cd "$work" && sha256sum --check --status checksums 2>/dev/null)
}

download() {
  # Holds that an unfinished installation has yet to put back are outside $work, and so survive this.
  rm -rf -- "$work" "${dir:?}/bin" "$dir/incoming"
  mkdir -p -- "$work/archives" "$work/extra"
  copy_repositories
  prepare
  # Refreshing only the Kubernetes repository is quicker, and enough unless a dependency has to come from another.
  { [ -n "$(ls "$work/kubernetes")" ] && fetch kubernetes; } || fetch all ||
    fail "cannot download the packages of $version. Make them available in the node's repositories, or use --binaries." "$(complaint)"
  (cd "$work" && find archives extra -type f \( -name '*.deb' -o -name '*.rpm' \) -exec sha256sum {} + >checksums)
  echo "$version $owned" >"$work/for"
}

unpack() { # PROGRAM PACKAGE
  [ ! -e "$dir/bin/$1" ] || return 0
  mkdir "$work/unpacked/$1"
  cd "$work/unpacked/$1"
  archive=$(archive_of "$2")
  [ -n "$archive" ] || fail "the package $2 $version was not downloaded: use --binaries"
  extract "$archive"
  found=$(find . -type f -path "*bin/$1" | head -n 1)
  [ -n "$found" ] || fail "the package $2 holds no $1: use --binaries"
  mv -fT "$found" "$dir/incoming/$1"
}

unpack_all() {
  rm -rf -- "$work/unpacked"
  mkdir -p -- "$work/unpacked" "$dir/incoming"
  unpack kubeadm "$kubeadm_package" &
  workers=$!
  unpack kubelet "$kubelet_package" &
  workers="$workers $!"
  unpack kubectl "$kubectl_package" &
  failed=0
  for worker in $workers $!; do wait "$worker" || failed=1; done
  rm -rf -- "$work/unpacked"
  return $failed
}

all_installed() {
  for package in $owned; do is_installed "$package" || return 1; done
}

case $verb in
  download)
    umask 077
    mkdir -p -- "$dir"
    # The script of a run that lost its lock may still be at work.
    exec 9<"$dir"
    flock 9
    downloaded || download
    unpack_all
    ;;
  install)
    if all_installed; then restore_holds; exit; fi
    downloaded || fail "the packages of $version are not whole in $work: run the command again"
    switch_repositories
    # With this, systemctl ignores every request to start, stop or reload, whichever script makes it.
    # needrestart would restart the kubelet for having had its file replaced.
    status=0
    (export SYSTEMD_OFFLINE=1 SYSTEMD_IGNORE_CHROOT=0 NEEDRESTART_SUSPEND=1 && install_packages) || status=$?
    restore_holds
    [ "$(systemctl show -p NeedDaemonReload --value kubelet)" != yes ] || systemctl daemon-reload
    { [ $status -eq 0 ] && all_installed; } ||
      fail "cannot install the packages of $version. Put right what follows, and run the command again." "$(complaint)"
    ;;
  pinned) pinned_below "$kubelet_package" ;;
  *) fail "unknown verb $verb" ;;
esac
