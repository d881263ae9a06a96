#!/bin/sh
# usage: ASK_REQUIRED DIR...
# Prints a "KEY VALUE" a line about the machine's next boot. Each DIR holds what must outlast it.
set -eu
export LC_ALL=C
ask_required=$1
shift

echo "id $(cat /proc/sys/kernel/random/boot_id)"

systemctl list-units --plain --no-legend --state=active 'cpjoin-job-run-script-*' | sed 's/ .*//; s/^/script /'

requires_reboot() {
  [ ! -e /var/run/reboot-required ] && [ ! -e /run/reboot-needed ] || return 0
  # Its status alone does not tell "required" from a failure.
  { needs-restarting -r || dnf -C needs-restarting -r; } 2>/dev/null | grep -q '^Reboot is required'
}
if [ "$ask_required" = true ] && requires_reboot; then echo required; fi

# A unit that is not enabled may be pulled in by one that is, or by its socket.
starts_at_boot() { # NAME
  case $(systemctl is-enabled "$1.service" 2>/dev/null) in
    enabled) return 0 ;;
    enabled-runtime | masked | transient) return 1 ;;
  esac
  [ "$(systemctl is-enabled "$1.socket" 2>/dev/null)" = enabled ] ||
    systemctl list-dependencies --all --plain default.target | grep -q " $1\.service\$"
}
for name in kubelet containerd crio cri-docker haproxy keepalived; do
  if systemctl is-active --quiet "$name.service" && ! starts_at_boot "$name"; then echo "disabled $name"; fi
done

if systemctl is-active --quiet containerd.service && command -v containerd >/dev/null &&
  ! systemctl show -p ExecStart containerd.service | grep -qE ' (-c|--config)[ =]' &&
  ! problem=$(containerd config dump 2>&1 >/dev/null); then
  echo "runtime-config $(printf '%s\n' "$problem" | tail -n 1)"
fi

is_masked() { [ "$(systemctl is-enabled "$1" 2>/dev/null)" = masked ]; }
device_of() { case $1 in [A-Z]*=*) findfs "$1" 2>/dev/null ;; *) [ -e "$1" ] && echo "$1" ;; esac; } # SOURCE

# zram-generator and GPT partitions need no line in fstab.
is_masked swap.target || for unit in $(systemctl show -p Wants -p Requires --value swap.target); do
  case $unit in *.swap) ;; *) continue ;; esac
  if ! is_masked "$unit" && [ "$(systemctl show -p SourcePath --value -- "$unit")" != /etc/fstab ]; then printf 'swap-unit %s\n' "$unit"; fi
done

# findmnt spells a space as \x20, so an entry with one is left out.
{ findmnt --fstab -rno SOURCE,TARGET,FSTYPE,OPTIONS 2>/dev/null || true; } | while read -r source target type options; do
  case $source,$options, in *\\x* | *,noauto,*) continue ;; esac
  if [ "$type" = swap ]; then
    if device=$(device_of "$source") && ! is_masked swap.target &&
      ! is_masked "$(systemd-escape --path --suffix=swap "$device")"; then echo "swap $source"; fi
    continue
  fi
  case ,$options, in *,nofail,* | *,_netdev,* | *,x-systemd.automount,*) continue ;; esac
  case $source in /dev/* | [A-Z]*=*) [ "$target" = / ] || device_of "$source" >/dev/null || echo "missing-device $source $target" ;; esac
done

# Only a whole disk is judged: a bind mount, a dataset or a subvolume may be made by other means.
for dir; do
  [ -e "$dir" ] || continue
  findmnt -rno TARGET,FSTYPE,FSROOT -T "$dir" | tail -n 1 | while read -r target type root; do
    case $type,$root in
      tmpfs,*) echo "in-memory $dir" ;;
      ext?,/ | xfs,/)
        [ "$target" = / ] || findmnt --fstab "$target" >/dev/null 2>&1 ||
          [ -n "$(systemctl show -p FragmentPath --value -- "$(systemd-escape --path --suffix=mount "$target")")" ] ||
          echo "unlisted-mount $target"
        ;;
    esac
  done
done

configured() { cat /etc/sysctl.conf /etc/sysctl.d/*.conf /usr/lib/sysctl.d/*.conf /usr/local/lib/sysctl.d/*.conf 2>/dev/null | grep -qE "^ *-?$1 *= *1"; }
if grep -qs 1 /proc/sys/net/ipv4/ip_forward && ! configured 'net.ipv4.(ip_forward|conf.all.forwarding)'; then echo volatile-forwarding; fi
if [ -e /sys/module/br_netfilter/initstate ] && configured 'net.bridge.bridge-nf-call-iptables' &&
  ! cat /etc/modules /etc/modules-load.d/*.conf /usr/lib/modules-load.d/*.conf 2>/dev/null | grep -q '^ *br.netfilter'; then
  echo volatile-bridge
fi
