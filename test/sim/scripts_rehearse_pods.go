package sim

import (
	"net"
	"path"
	"strconv"
	"strings"
	"time"
)

func init() { scripts["inspect-static-pods"] = inspectStaticPods }

// inspectStaticPods is pkg/rehearse/pods.sh.
func inspectStaticPods(p *process) error {
	for index := 0; 3*index < len(p.args); index++ {
		question := p.args[3*index:]
		lines, known := p.answerAboutPods(question[0], question[1], question[2])
		if !known {
			return p.unmodelled("the question " + question[0])
		}
		for _, line := range lines {
			p.printf("%d %s\n", index, line)
		}
	}
	return nil
}

func (n *Node) answerAboutPods(kind, first, second string) (lines []string, known bool) {
	switch kind {
	case "kind":
		lines = []string{n.kindOf(first)}
	case "content":
		name := path.Join(first, second)
		lines = []string{n.kindOf(name)}
		if lines[0] == "file" {
			lines[0] += " " + encoded(n.read(name))
		}
	case "manifests":
		for _, name := range n.below(first) {
			if path.Dir(name) == first && n.kindOf(name) == "file" && !strings.HasPrefix(path.Base(name), ".") {
				lines = append(lines, "manifest "+encoded(name)+" "+encoded(n.read(name)))
			}
		}
	case "processes":
		if running := n.container(first); running != nil {
			lines = []string{
				"process " + encoded(strings.Join(running.pod.manifest.pod.Spec.Containers[0].Command, "\x00")+"\x00"),
			}
		}
	case "unchanged":
		if running := n.container(first); running != nil && n.exists(second) &&
			n.files[second].written.Before(running.started) {
			lines = []string{"unchanged"}
		}
	case "machine":
		lines = []string{
			"time " + strconv.FormatInt(time.Now().Unix(), 10), "address 127.0.0.1", "address " + n.Address.String(),
		}
	case "reach":
		lines = []string{"reached"}
		if _, reason := n.connect(net.JoinHostPort(first, second)); reason != "" {
			lines = []string{"unreached"}
		}
	case "etcd-data":
		if n.exists(first + "/member") {
			lines = []string{"db", "wal", "writable", "same-db", "same-wal"}
		}
	case "etcd-snapshot":
		if newest := n.cluster.Etcd.RaftSnapshot(); newest.Index > 0 {
			lines = []string{"name " + encoded(strconv.FormatUint(newest.Index, 16)), "version " + newest.Version}
		}
	case "etcd-v2":
		lines = []string{"applied 0"}
	default:
		return nil, false
	}
	return lines, true
}

func (n *Node) kindOf(name string) string {
	switch found := n.files[name]; {
	case found == nil:
		return "missing"
	case found.dir:
		return "directory"
	}
	return "file"
}
