package check

// AddOns is about CoreDNS and kube-proxy in an upgrade.
var AddOns = mandatory("add-ons")
