package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	simetcd "github.com/cpjoin/cpjoin/test/sim/etcd"
)

func init() {
	scripts["inspect-boot"] = inspectBoot
	scripts["reboot"] = rebootOnRequest
	scripts["run-script"] = runUsersScript
}

func (n *Node) bootID() string { return fmt.Sprint("boot-", n.boots) }

// inspectBoot is pkg/reboot/boot.sh. The file /boot/hazards holds the lines for what is wrong with a machine.
func inspectBoot(p *process) error {
	p.printf("id %s\n%s", p.bootID(), p.read("/boot/hazards"))
	if p.args[0] == "true" && p.exists("/var/run/reboot-required") {
		p.printf("required\n")
	}
	return nil
}

// rebootOnRequest is pkg/controlplane/reboot.sh.
func rebootOnRequest(p *process) error {
	if p.args[0] != p.bootID() || p.shutdown.runs() {
		return nil
	}
	stop := &window{input: parseInput(p.stdin)}
	p.shutdown = p.spawn(invocation{name: "the reboot"}, simetcd.ByRun, func(p *process) error {
		p.sleep(time.Second)
		if len(stop.input["stop"]) > 0 {
			stop.stopAll(p, ", for a reboot")
		}
		// It is no mishap, which would excuse what the run does next.
		mishap := p.cluster.mishap
		p.reboot(rebootTime)
		p.cluster.mishap = mishap
		return nil
	})
	return nil
}

// runUsersScript is pkg/hook/script.sh. The script is a line of words: "mend" clears the machine's hazards, "break"
// adds one, and "fail" fails.
func runUsersScript(p *process) error {
	p.printf("began\n")
	p.sleep(7 * time.Second)
	p.write("/root/script-runs", append(slices.Clone(p.read("/root/script-runs")), '.'), 0o600)
	for word := range strings.FieldsSeq(string(p.stdin)) {
		switch word {
		case "mend":
			p.remove("/boot/hazards")
		case "break":
			p.write("/boot/hazards", []byte("disabled containerd\n"), 0o600)
		case "fail":
			return exitError{7, ""}
		}
	}
	p.printf("ended\n")
	return nil
}
