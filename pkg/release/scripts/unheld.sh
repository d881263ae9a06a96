#!/bin/sh
# usage: PATH X.Y.Z
# Prints "MANAGER PACKAGE VERSION" if a package owns PATH, and a routine update may put a release older than X.Y.Z there.
set -u
path=$1 target=$2

has() { command -v "$1" >/dev/null; }

# Reads the shell patterns that are held, separated by spaces or commas.
matches() { # NAME...
  tr -s ', \t' '\n' | {
    while read -r pattern; do
      # shellcheck disable=SC2254 # it is a pattern
      for name; do case $name in $pattern) exit 0 ;; esac; done
    done
    exit 1
  }
}

values() { # KEY FILE...
  key=$1
  shift
  cat /dev/null "$@" 2>/dev/null | sed -En "s/^[[:space:]]*($key)[[:space:]]*[=:]//p" | tr -d "\"'"
}

# shellcheck disable=SC2016 # the ${...} are dpkg's
apt_exposes() {
  package=${package%%[:,]*}
  [ "$(dpkg-query -W -f '${db:Status-Want}' "$package")" != hold ] || return 1
  version=$(dpkg-query -W -f '${Version}' "$package")
  # A package that was installed from a file gets no updates.
  newest=$(apt-cache -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= madison "$package") || return 0
  newest=$(printf '%s\n' "$newest" | { read -r _ _ first _ && echo "${first#*:}"; })
  [ -n "$newest" ] && dpkg --compare-versions "$newest" lt "$target"
}

rpm_exposes() {
  version=${package#* } package=${package%% *}
  {
    values 'exclude|excludepkgs' /etc/dnf/dnf.conf /etc/yum.conf /etc/tdnf/tdnf.conf /etc/yum.repos.d/*.repo \
      /etc/dnf/repos.override.d/*.repo
    values 'solvable_name|name' /etc/zypp/locks /etc/dnf/versionlock.toml
    cat /etc/dnf/plugins/versionlock.list /etc/yum/pluginconf.d/versionlock.list /etc/tdnf/locks.d/*.conf 2>/dev/null |
      sed -E '/^[#!]/d; s/^[0-9]+://; s/-[0-9].*//'
  } | matches "$package" "$package-$version" && return 1
  # Some keep the repository disabled as their way to hold the packages.
  ours=$(cat /etc/yum.repos.d/*.repo /etc/zypp/repos.d/*.repo 2>/dev/null | sed '/^[[:space:]]*#/d' |
    tr '[:upper:]\n[' '[:lower:] \n' | grep -E 'kubernetes|k8s') || return 0
  printf '%s\n' "$ours" | grep -qvE 'enabled *= *(0|false|no)'
}

if has dpkg-query && package=$(dpkg-query -S "$path" 2>/dev/null | grep -v 'diversion '); then
  ! apt_exposes || echo "apt $package $version"
elif has rpm && package=$(rpm -qf --qf '%{NAME} %{VERSION}\n' "$path" 2>/dev/null); then
  package=$(printf '%s\n' "$package" | head -n 1)
  for manager in zypper dnf tdnf yum rpm; do ! has $manager || break; done
  ! rpm_exposes || echo "$manager $package $version"
elif has pacman && package=$(pacman -Qqo "$path" 2>/dev/null); then
  values IgnorePkg /etc/pacman.conf | matches "$package" || echo "pacman $(pacman -Q "$package")"
fi
