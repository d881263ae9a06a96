#!/bin/sh
# usage: prepare|begin|end ADDRESS PORT
# From begin to end, drops what the node's API server sends to etcd at that loopback address. TCP sends it again.
# The kernel ends that by itself within two seconds, and a transient unit takes the dead rule away.
set -euf
verb=$1 address=$2 port=$3 unit=cpjoin-etcd-lull
case $address in *:*) family=ip6 iptables=ip6tables ;; *) family=ip iptables=iptables ;; esac

if command -v nft >/dev/null; then
  unload="nft delete table $family cpjoin-etcd"
else
  unload="$iptables -w 5 -S INPUT | grep -F cpjoin-etcd | sed s/^-A/-D/ | xargs -r -L 1 $iptables -w 5"
fi

case $verb in
  prepare)
    systemctl stop $unit 2>/dev/null || true
    systemd-run --quiet --collect --unit $unit --description "cpjoin: take away the rule for etcd's change of leader" \
      /bin/sh -c "sleep 10; $unload"
    ! command -v nft >/dev/null || nft "table $family cpjoin-etcd {
      set held { type inet_service; flags timeout; }
      chain arriving { type filter hook input priority -10; $family daddr $address tcp dport @held drop; }
    }"
    ;;
  begin)
    if command -v nft >/dev/null; then
      nft add element $family cpjoin-etcd held "{ $port timeout 1s }"
    else
      systemctl is-active --quiet $unit
      $iptables -w 1 -I INPUT -d "$address" -p tcp --dport "$port" -m time --datestop "$(date -u -d '1 second' +%FT%T)" \
        -m comment --comment cpjoin-etcd -j DROP
    fi
    ;;
  end)
    sh -c "$unload"
    systemctl stop $unit
    ;;
esac
