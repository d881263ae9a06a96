#!/bin/sh
# apt's half of packages.sh, which follows it and sets the variables.
# shellcheck disable=SC2154

repository_files() {
  eval "$(apt-config shell main Dir::Etc::sourcelist/f parts Dir::Etc::sourceparts/d)"
  for file in "$main" "$parts"*.list "$parts"*.sources; do [ ! -f "$file" ] || printf '%s\n' "$file"; done
}

# Runs one of apt's programs on the private repositories, lists and cache.
private() {
  tool=$1
  shift
  "$tool" -q -o Dir::Etc::sourcelist=/dev/null -o "Dir::Etc::sourceparts=$work/${repositories:-all}" -o "Dir::State::lists=$work/lists" \
    -o "Dir::Cache=$work" -o "Dir::Cache::archives=$work/archives" -o Dir::Cache::pkgcache=pkgcache.bin -o Dir::Cache::srcpkgcache= "$@"
}

# An apt-get that takes no lock, runs no hook, and writes only to $work.
quiet_apt() {
  private apt-get -c "$work/apt.conf" -o "Dir::State::extended_states=$work/extended_states" -o "Dir::Log=$work" "$@"
}

prepare() {
  mkdir -p "$work/lists/partial" "$work/archives/partial"
  eval "$(apt-config shell lists Dir::State::lists/d)"
  find "$lists" -maxdepth 1 -type f \( -name '*Release*' -o -name '*_Packages*' \) -exec cp -p -t "$work/lists" {} + 2>/dev/null || true
  cat >"$work/apt.conf" <<'CONF'
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Install::Pre-Invoke;
#clear APT::Install::Post-Invoke-Success;
Debug::NoLocking "true";
APT::Get::List-Cleanup "false";
APT::Sandbox::User "root";
Acquire::Languages "none";
Acquire::Retries::Delay "false";
CONF
}

# Prints PACKAGE=VERSION, for the newest revision of the release.
exact() {
  revision=$(private apt-cache madison "$1" 2>/dev/null | while read -r _ _ candidate _; do
    case ${candidate#*:} in "$version" | "$version"[-+]*) echo "$candidate" && break ;; esac
  done)
  [ -n "$revision" ] || { echo "No repository has $1 $version." >>"$work/log"; return 1; }
  echo "$1=$revision"
}

archive_of() { find "$work/archives" "$work/extra" -maxdepth 1 -name "$1_*.deb" | head -n 1; }

install_with() { # COMMAND...: runs it with the arguments that install $work/wanted
  while read -r wanted; do set -- "$@" "$wanted"; done <"$work/wanted"
  logged "$@" --yes --no-remove --no-install-recommends --ignore-hold --allow-change-held-packages --allow-downgrades
}

fetch() { # REPOSITORIES
  # A repository that is out of reach matters only if something is then missing.
  (repositories=$1 && logged quiet_apt update) || true
  for package in $owned; do exact "$package" || return 1; done >"$work/wanted"
  install_with quiet_apt install --download-only || return 1
  # What is installed already, is not to be installed, or is in a file: repository has not been copied.
  for package in "$kubeadm_package" "$kubelet_package" "$kubectl_package"; do
    [ -z "$(archive_of "$package")" ] || continue
    wanted=$(exact "$package") && (cd "$work/extra" && logged quiet_apt download "$wanted") || return 1
  done
}

# Asks apt what it would choose from the switched repositories alone. Only a priority of 1000 or more downgrades.
pinned_below() { # PACKAGE
  eval "$(apt-config shell main Dir::Etc::preferences/f parts Dir::Etc::preferencesparts/d)"
  grep -qsi '^Pin-Priority' "$main" "$parts"* || return 0
  policy=$(private apt-cache -o Dir::State::status=/dev/null -o Dir::Cache::pkgcache= policy "$1")
  chosen=$(printf '%s\n' "$policy" | sed -n 's/^ *Candidate: //p')
  printf '%s\n' "$policy" | while read -r candidate priority _; do
    [ "$candidate" = "$chosen" ] || continue
    if [ "$priority" -ge 1000 ] && dpkg --compare-versions "${chosen#*:}" lt "$version"; then echo "$chosen"; fi
  done
}

extract() { dpkg-deb --extract "$1" .; }

is_installed() {
  # shellcheck disable=SC2016 # the ${...} are dpkg's
  state=$(dpkg-query -W -f '${db:Status-Status} ${Version}' "$1" 2>/dev/null) || return 1
  [ "${state%% *}" = installed ] || return 1
  state=${state#* }
  case ${state#*:} in "$version" | "$version"[-+]*) ;; *) return 1 ;; esac
}

install_packages() {
  export DEBIAN_FRONTEND=noninteractive APT_LISTCHANGES_FRONTEND=none UCF_FORCE_CONFFOLD=1
  # Installing a package releases its hold, so the holds are noted where a repeat after a crash finds them.
  if [ -e "$dir/holds" ]; then
    logged dpkg --force-confdef --force-confold --configure --pending || true
  else
    apt-mark showhold >"$dir/holds.new" && sync -d "$dir/holds.new" && mv "$dir/holds.new" "$dir/holds" && sync -d "$dir" || return 1
  fi
  install_with private apt-get install -o DPkg::Lock::Timeout=600 -o Dpkg::Use-Pty=0 \
    -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold -o APT::Keep-Downloaded-Packages=true
}

restore_holds() {
  [ -e "$dir/holds" ] || return 0
  tries=0
  # apt-mark does not wait for the lock, which another program may have been waiting for.
  until said=$(xargs -r apt-mark hold <"$dir/holds" 2>&1); do
    [ $((tries += 1)) -lt 300 ] || fail "cannot put back the holds listed in $dir/holds: $said"
    sleep 1
  done
  ! all_installed || rm -f "$dir/holds"
}
