package migrate

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const (
	crio       = "unix:///run/crio/crio.sock"
	other      = "unix:///run/other.sock"
	crioFlag   = "--container-runtime-endpoint=" + crio
	otherFlag  = "--container-runtime-endpoint=" + other
	configFlag = "--config=" + kubeadm.KubeletConfig
	oldConfig  = "# ours\nkind: KubeletConfiguration\ncontainerRuntimeEndpoint: \"\"\nmaxPods: 50\n"
)

var gateOn = map[string]bool{kubeadm.GateNodeLocalCRISocket: true}

func envFile(flags string) string { return `KUBELET_KUBEADM_ARGS="` + flags + "\"\n" }

func kubeletOnCRIO(commandLine string, texts map[string]string) kubeletState {
	state := kubeletState{
		socket: crio,
		files:  host.Files{kubeadm.KubeletConfig: host.NewFile(kubeadm.KubeletConfig, []byte(oldConfig), 0)},
	}
	_, state.flags = kubeadm.ParseFlags(strings.Fields(commandLine))
	for path, text := range texts {
		state.files[path] = host.NewFile(path, []byte(text), 0)
	}
	return state
}

func TestFlags(t *testing.T) {
	const dropIns = configFlag + " --config-dir=/etc/kubelet.d "
	for name, c := range map[string]struct {
		kubeadm, command, before, after, note string
		files                                 map[string]string
	}{
		"first": {before: crioFlag + " --v=2", after: "--v=2"},
		"two words, twice": {
			before: "--v=2 --container-runtime-endpoint " + crio + " " + crioFlag + " --node-ip=::",
			after:  "--v=2 --node-ip=::",
		},
		"absent":                    {before: "--v=2", after: "--v=2"},
		"only flag":                 {before: crioFlag, after: crioFlag, note: "only flag"},
		"only flag, and not in use": {before: otherFlag, after: crioFlag, note: "only flag"},
		"only flag on 1.36":         {kubeadm: "v1.36.0", before: crioFlag},
		"kubeadm ignores the file": {
			kubeadm: "v1.31.4", before: crioFlag + " --v=2", after: crioFlag + " --v=2",
			note: "an upgrade would rewrite",
		},
		"kubelet reads another file": {
			command: "--config=/etc/kubelet.yaml", before: crioFlag + " --v=2", after: crioFlag + " --v=2",
			note: "--config is not",
		},
		"quotes": {
			before: crioFlag + ` --node-labels='a=b'`,
			after:  crioFlag + ` --node-labels='a=b'`,
			note:   "not as kubeadm writes",
		},
		"unit overrides": {
			command: configFlag + " " + otherFlag + " " + crioFlag, before: otherFlag + " --v=2", after: "--v=2",
			note: "systemd unit sets",
		},
		"extra args override": {
			before: otherFlag + " --v=2", after: "--v=2", note: "/etc/sysconfig/kubelet sets",
			files: map[string]string{
				"/etc/default/kubelet": "# " + otherFlag, "/etc/sysconfig/kubelet": "KUBELET_EXTRA_ARGS=" + crioFlag,
			},
		},
		"drop-in agrees": {
			command: dropIns, before: crioFlag + " --v=2", after: "--v=2", note: "drop-in /etc/kubelet.d/b.conf",
			files: map[string]string{
				"/etc/kubelet.d/a.conf": socketField + ": " + other,
				"/etc/kubelet.d/b.conf": socketField + ": " + crio,
				"/etc/kubelet.d/c.bak":  socketField + ": " + other,
			},
		},
		"flag masks a drop-in": {
			command: dropIns, before: crioFlag + " --v=2", after: crioFlag + " --v=2",
			note:  "would move the kubelet to " + other,
			files: map[string]string{"/etc/kubelet.d/a.conf": socketField + ": " + other},
		},
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{kubeadm.KubeletFlags: envFile(c.before)}
			maps.Copy(files, c.files)
			if c.command == "" {
				c.command = configFlag
			}
			if c.kubeadm == "" {
				c.kubeadm = "v1.33.4"
			}
			change, notes := planFlags("n1", kubeletOnCRIO(c.command, files),
				judgeSocketSource("v1.33.4", c.kubeadm, gateOn))
			if change.after != envFile(c.after) {
				t.Errorf("got %q, want %q", change.after, envFile(c.after))
			}
			if !strings.Contains(fmt.Sprint(notes), c.note) || c.note == "" && len(notes) > 0 {
				t.Errorf("got notes %v, want %q", notes, c.note)
			}
		})
	}
}

func TestAnnotations(t *testing.T) {
	const socket, marker = kubeadm.CRISocketAnnotation, kubeadm.CRISocketMarker
	type annotations = map[string]string
	for name, c := range map[string]struct {
		cluster, kubeadm string
		gates            map[string]bool
		before, after    annotations
	}{
		"gate on":            {"v1.32.3", "v1.32.3", gateOn, annotations{socket: other}, annotations{marker: "v1"}},
		"gate on by default": {"v1.34.3", "v1.34.3", nil, annotations{socket: crio}, annotations{marker: "v1"}},
		"gate removed":       {"v1.37.2", "v1.37.2", nil, annotations{}, annotations{marker: "v1"}},
		"old cluster":        {"v1.31.4", "v1.32.3", gateOn, annotations{socket: other}, annotations{socket: crio}},
		"old node":           {"v1.34.3", "v1.31.4", gateOn, annotations{marker: "v1"}, annotations{socket: crio}},
		"same socket": {
			"v1.30.3", "v1.30.3", nil, annotations{socket: "unix:///var/run/crio/crio.sock"},
			annotations{socket: "unix:///var/run/crio/crio.sock"},
		},
		"no kubeadm":         {"v1.34.3", "", nil, annotations{socket: crio}, annotations{socket: crio}},
		"no kubeadm, marked": {"v1.34.3", "", nil, annotations{marker: "v1"}, annotations{marker: "v1"}},
	} {
		t.Run(name, func(t *testing.T) {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: c.before}}
			change, err := planSocket(node, kubeletOnCRIO(configFlag, nil),
				judgeSocketSource(c.cluster, c.kubeadm, c.gates))
			if diff := cmp.Diff(c.after, change.after); err != nil || diff != "" {
				t.Errorf("error %v, annotations (-want +got):\n%s", err, diff)
			}
		})
	}
}

func TestSocketFilesAreEditedOnce(t *testing.T) {
	texts, source := map[string]string{kubeadm.KubeletFlags: envFile(crioFlag + " --v=2")},
		judgeSocketSource("v1.34.3", "v1.34.3", nil)
	want := map[string]string{
		kubeadm.KubeletInstanceConfig: socketField + `: "` + crio + "\"\n",
		kubeadm.KubeletConfig:         strings.Replace(oldConfig, `""`, `"`+crio+`"`, 1),
		kubeadm.KubeletFlags:          envFile("--v=2"),
	}
	for range 2 {
		change, err := planSocket(&corev1.Node{}, kubeletOnCRIO(configFlag, texts), source)
		for _, e := range change.files {
			texts[e.name] = e.after
		}
		if diff := cmp.Diff(want, texts); err != nil || diff != "" {
			t.Fatalf("error %v, files (-want +got):\n%s", err, diff)
		}
	}
	texts[kubeadm.KubeletConfig] = "maxPods: [\n"
	if _, err := planSocket(&corev1.Node{}, kubeletOnCRIO(configFlag, texts), source); err == nil {
		t.Error("a broken config.yaml was accepted")
	}
}
