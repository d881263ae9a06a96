#!/bin/sh
# usage: NAME [ADDRESS...]
# Prints facts about the machine, one "KEY VALUE..." a line, with the addresses that NAME has here, unless it is
# empty, and the source of the machine's route to each ADDRESS.
echo "time $(date +%s.%N)"
name=$1
shift
([ -z "$name" ] || timeout 8 getent ahosts "$name" 2>/dev/null | while read -r address _; do echo "resolved name $address"; done) &
(echo "kubeadm $(kubeadm version -o short 2>/dev/null)") &
(echo "kubelet $(kubelet --version 2>/dev/null | cut -d ' ' -f 2)") &
# Patch releases differ in this, and no kubeadm command tells.
(! grep -zqsF kubeadm:apiserver-kubelet-client "$(command -v kubeadm)" || echo kubelet-binding) &
echo "kubectl $(command -v kubectl)"
echo "cpus $(nproc --all)"
read -r _ kibibytes _ </proc/meminfo && echo "memory $kibibytes"
echo "forward4 $(cat /proc/sys/net/ipv4/ip_forward 2>/dev/null)"
echo "forward6 $(cat /proc/sys/net/ipv6/conf/default/forwarding 2>/dev/null)"
for tool in bash flock ip systemctl systemd-run timeout unshare; do
  command -v $tool >/dev/null || echo "missing $tool"
done
for dir in /etc/kubernetes /etc/systemd/system /var/lib; do
  [ -w $dir ] || echo "readonly $dir"
done
if [ -e /sys/fs/selinux/enforce ] && systemctl show -p Id kubelet 2>&1 | grep -q 'Access denied'; then
  echo "confined $(cut -d : -f 3 /proc/self/attr/current)"
fi
ip -o address show | while read -r _ interface _ prefix _; do echo "address $interface ${prefix%/*}"; done
for interface in /proc/net/dev_snmp6/* /sys/class/net/*; do echo "interface ${interface##*/}"; done
grep -h ' 0A ' /proc/net/tcp /proc/net/tcp6 2>/dev/null | while read -r _ socket _; do echo "listening $((0x${socket##*:}))"; done
for address; do
  route=$(ip -o route get "$address" 2>/dev/null)
  case $route in *" src "*) route=${route#* src } && echo "route $address ${route%% *}" ;; esac
done
wait
