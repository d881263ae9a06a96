#!/bin/sh
# dnf's half of packages.sh, which follows it and sets the variables.
# shellcheck disable=SC2154

repository_files() {
  # dnf 5 has other defaults, and more files that may change them.
  directories=$(if is_dnf5; then dnf --setopt=logdir="$work" --dump-main-config; else cat /etc/dnf/dnf.conf; fi \
    2>/dev/null </dev/null | sed -n 's/^reposdir *= *//p' | tr , ' ')
  for directory in ${directories:-/etc/yum.repos.d /etc/yum/repos.d /etc/distro.repos.d}; do
    for file in "$directory"/*.repo; do [ ! -f "$file" ] || printf '%s\n' "$file"; done
  done
}

# Excludes and version locks are passed over for this one command, and so stay as they are.
unlocked_dnf() {
  logged dnf --assumeyes --disableplugin=versionlock '--setopt=disable_excludes=all,*' --setopt=install_weak_deps=False \
    "--setopt=cachedir=$work/cache" "--setopt=system_cachedir=$work/cache" --setopt=keepcache=True "$@"
}

is_dnf5() { dnf --setopt=logdir="$work" --version 2>/dev/null </dev/null | grep -q '^dnf5'; }

prepare() {
  # dnf 5's install has only the setting.
  if is_dnf5; then destdir=--setopt=destdir; else destdir=--destdir; fi
  # Some keep the repository disabled as their way to hold the packages.
  enabled=$(cat /dev/null "$work"/kubernetes/*.repo 2>/dev/null | grep -E "^\[|^[^#]*$per_minor$minor/" |
    sed -n '/^\[/{h;d;};g;s/^\[\(.*\)\].*/\1/p' | sort -u | paste -sd , -)
}

private_dnf() {
  unlocked_dnf "--setopt=reposdir=$work/$repositories" "--setopt=logdir=$work" "--setopt=persistdir=$work/state" \
    '--setopt=*.skip_if_unavailable=True' ${enabled:+"--enablerepo=$enabled"} "$@"
}

download_to() { # DIRECTORY VERB PACKAGE...
  destination=$1
  shift
  private_dnf "$@" --downloadonly "$destdir=$work/$destination"
}

archive_of() { find "$work/archives" "$work/extra" -maxdepth 1 -name "$1-$version-*.rpm" | head -n 1; }

fetch() { # REPOSITORIES
  repositories=$1
  set --
  for package in $owned; do set -- "$@" "$package-$version"; done
  download_to archives install "$@" || return 1
  # What is installed already, or is not to be installed, has not been copied.
  for package in "$kubeadm_package" "$kubelet_package" "$kubectl_package"; do
    [ -z "$(archive_of "$package")" ] || continue
    if is_installed "$package"; then action=reinstall; else action=install; fi
    download_to extra $action "$package-$version" || return 1
  done
  check_signatures
}

# dnf 4 checks signatures as it downloads. dnf 5 checks them as it installs from a repository, which is not done here.
check_signatures() {
  is_dnf5 || return 0
  for archive in "$work"/archives/*.rpm "$work"/extra/*.rpm; do
    [ -e "$archive" ] || continue
    logged rpm --checksig "$archive" && grep -q 'signatures OK$' "$work/log" && continue
    needs_no_signature "$archive" && continue
    echo "${archive##*/} is not signed by a key that rpm has: add the repository's with rpm --import." >"$work/log"
    return 1
  done
}

needs_no_signature() { # ARCHIVE: whether gpgcheck is off in every repository that has it
  private_dnf repoquery --available '--queryformat=from %{repoid}\n' "$(basename "$1" .rpm)" || return 1
  sources=$(sed -n 's/^from //p' "$work/log" | paste -sd , -)
  [ -n "$sources" ] && private_dnf "--dump-repo-config=$sources" || return 1
  [ "$(sed -En 's/^(pkg_)?gpgcheck = //p' "$work/log" | sort -u)" = 0 ]
}

extract() {
  if command -v cpio >/dev/null; then rpm2cpio "$1" | cpio -id --quiet; else rpm2archive - <"$1" | tar -xz; fi
}

is_installed() { [ "$(rpm -q --qf '%{VERSION}' "$1" 2>/dev/null)" = "$version" ]; }

install_packages() { unlocked_dnf '--disablerepo=*' install "$work"/archives/*.rpm; }

restore_holds() { :; }
