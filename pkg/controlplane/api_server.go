package controlplane

import (
	_ "embed"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

var (
	//go:embed api_server.sh
	apiServerOwnScript string

	// apiServerScript goes before a script that stops an API server.
	apiServerScript = processesScript + requestScript +
		"steering='" + strings.ReplaceAll(steeringScript, "'", `'\''`) + "'\n" + apiServerOwnScript
)

// stopInput is what api_server.sh needs to stop the running API server. limit bounds the forwarding.
func (s Steering) stopInput(running staticpod.Manifests, limit time.Duration) []string {
	flags := running.Flags(kubeadm.APIServer)
	input := []string{
		"kubectl " + s.kubectl, "api-url https://" + s.own.String(), fmt.Sprint("api-port ", apiPort(flags)),
		"api-delay " + seconds(shutdownDelay(running)), fmt.Sprint("api-flush ", flushTime(flags).Seconds()),
	}
	input = append(input, drainInput(flags)...)
	if s.Mode.ReachesPeer() {
		// An admission webhook has as long by default.
		input = append(input, "forwards yes", "steer-limit "+seconds(limit), "api-patience 10",
			"api-peer https://"+s.Peer.String())
	} else {
		// Here every second of waiting is one of an outage.
		input = append(input, "steer-limit "+seconds(refusalLimit), "api-patience 2")
	}
	return append(input, prefixed("steer ", s.input())...)
}

// drainInput says by which of its connections to etcd a stopping API server shows that no request is in flight.
func drainInput(flags kubeadm.Flags) []string {
	servers, _ := flags.Get("etcd-servers")
	first, _, _ := strings.Cut(servers, ",")
	member, err := url.Parse(first)
	if err != nil || member.Port() == "" {
		return nil
	}
	// Those of /livez and /readyz. The one for its entry in the Service kubernetes goes sooner.
	closes := 2
	if reconciler, _ := flags.Get("endpoint-reconciler-type"); reconciler == "" || reconciler == "lease" {
		closes++
	}
	return []string{"etcd-port " + member.Port(), fmt.Sprint("etcd-closes ", closes)}
}

// flushTime is how long a drained API server needs to send its last answers, and any audit events that it has batched.
func flushTime(flags kubeadm.Flags) time.Duration {
	webhook, _ := flags.Get("audit-webhook-config-file")
	if mode, _ := flags.Get("audit-log-mode"); webhook != "" || mode == "batch" {
		return 5 * time.Second
	}
	return 200 * time.Millisecond
}

func shutdownDelay(running staticpod.Manifests) time.Duration {
	written, _ := running.Flags(kubeadm.APIServer).Get("shutdown-delay-duration")
	delay, _ := time.ParseDuration(written) // none if unset
	return delay
}
