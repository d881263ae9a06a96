package reboot

import (
	"context"
	_ "embed"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

//go:embed boot.sh
var bootScript string

// needs-restarting reads the whole package database.
const inspectTimeout = 2 * time.Minute

// bootFacts is what boot.sh says of a machine.
type bootFacts struct {
	id       string
	required bool
	// hazards holds the values of all other lines, by their keys.
	hazards map[string][]string
}

func (n *node) inspectBoot(ctx context.Context) (bootFacts, error) {
	args := []string{
		strconv.FormatBool(n.job.options.IfRequired), kubeadm.KubernetesDir, path.Dir(kubeadm.KubeletConfig),
	}
	output, err := n.Host.Run(ctx, host.Script{
		Name: "inspect-boot", Text: bootScript, Args: append(args, n.Manifests.EtcdDirs()...), Timeout: inspectTimeout,
	})
	return parseBoot(string(output)), err
}

func parseBoot(output string) bootFacts {
	facts := bootFacts{hazards: map[string][]string{}}
	for line := range strings.Lines(output) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), " "); key {
		case "id":
			facts.id = value
		case "required":
			facts.required = true
		default:
			facts.hazards[key] = append(facts.hazards[key], value)
		}
	}
	return facts
}

// judge reports what works now only because the machine has not booted since it was set up or changed.
func (b bootFacts) judge(node string, refusesSwap bool) (findings check.Findings) {
	each := func(key string, report func(value string) check.Findings) {
		for _, value := range b.hazards[key] {
			findings = append(findings, report(value)...)
		}
	}
	each("script", func(unit string) check.Findings {
		return check.InterruptedOperation.Block(node, "the script of an interrupted run is still running, as "+unit,
			awaitScript)
	})
	each("disabled", func(unit string) check.Findings {
		return check.Boot.Block(node, unit+" runs, but would not start at boot",
			"enable it, with `systemctl enable "+unit+"`"+throughScript)
	})
	each("runtime-config", func(problem string) check.Findings {
		return check.Boot.Block(node, "containerd would not start on its configuration: "+problem,
			"repair /etc/containerd/config.toml"+throughScript)
	})
	if refusesSwap {
		each("swap", func(source string) check.Findings {
			return check.Boot.Block(node, "/etc/fstab would turn the swap "+source+" on, and the kubelet refuses swap",
				"take that line out"+throughScript)
		})
		each("swap-unit", func(unit string) check.Findings {
			return check.Boot.Block(node, "systemd would start "+unit+", and the kubelet refuses swap",
				"mask it, with `systemctl mask swap.target`"+throughScript)
		})
	}
	each("missing-device", func(entry string) check.Findings {
		source, target, _ := strings.Cut(entry, " ")
		return check.Boot.Block(node,
			fmt.Sprintf("/etc/fstab mounts %s from %s, which does not exist, so the boot would stop", target, source),
			"correct that line, or give it the option nofail"+throughScript)
	})
	each("in-memory", func(dir string) check.Findings {
		return check.Boot.Block(node, dir+" is in memory, and would be empty afterwards", "move it to a disk")
	})
	each("unlisted-mount", func(target string) check.Findings {
		return check.Boot.Block(node, target+" is mounted by hand, and would be missing afterwards",
			"add it to /etc/fstab"+throughScript)
	})
	each("volatile-forwarding", func(string) check.Findings {
		return check.Boot.Warn(node, "IP forwarding is on, but no file of sysctl turns it on at boot",
			"nothing, if your network plugin does; otherwise put net.ipv4.ip_forward=1 in /etc/sysctl.d")
	})
	each("volatile-bridge", func(string) check.Findings {
		return check.Boot.Warn(node, "sysctl sets up the module br_netfilter, but nothing loads it at boot",
			"nothing, if your network plugin does; otherwise name it in /etc/modules-load.d")
	})
	return findings
}

// throughScript ends the cure of what a script can mend, which spares the admin a shell on the node.
const throughScript = "; a script in --run can do that, and the check is made again after it"

const awaitScript = "wait for its end; a command with --run does that itself"

// mendable reports a finding that may be gone once a script has run.
func mendable(finding check.Finding) bool {
	return strings.HasSuffix(finding.Cure, throughScript) || finding.Cure == awaitScript
}
