package controlplane

import (
	_ "embed"
	"fmt"
	"strconv"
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
		"api-delay " + seconds(shutdownDelay(running)), "api-drained " + drainedMessage(flags),
	}
	written, _ := flags.Get("v")
	if verbosity, _ := strconv.Atoi(written); verbosity > 0 {
		input = append(input, "api-verbose yes")
	}
	if s.Mode.ReachesPeer() {
		// An admission webhook has as long by default.
		input = append(input, "forwards yes", "steer-limit "+seconds(limit), "api-patience 10")
	} else {
		// Here every second of waiting is one of an outage.
		input = append(input, "steer-limit "+seconds(refusalLimit), "api-patience 2")
	}
	return append(input, prefixed("steer ", s.input())...)
}

// drainedMessage is what a stopping API server logs at verbosity 1 once it has nothing left to do but watches.
func drainedMessage(flags kubeadm.Flags) string {
	set := func(name string) bool {
		value, _ := flags.Get(name)
		return value != ""
	}
	if set("audit-policy-file") && (set("audit-log-path") || set("audit-webhook-config-file")) {
		return "audit backend shutdown completed"
	}
	return "in-flight non long-running request(s) have drained"
}

func shutdownDelay(running staticpod.Manifests) time.Duration {
	written, _ := running.Flags(kubeadm.APIServer).Get("shutdown-delay-duration")
	delay, _ := time.ParseDuration(written) // none if unset
	return delay
}
