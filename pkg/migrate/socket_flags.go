package migrate

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const socketFlag = "container-runtime-endpoint"

var (
	// extraArgsFiles hold KUBELET_EXTRA_ARGS, for deb and rpm packages.
	extraArgsFiles = []string{"/etc/default/kubelet", "/etc/sysconfig/kubelet"}
	setsSocketFlag = regexp.MustCompile(`(?m)^[^#\n]*--` + socketFlag)
)

// planFlags takes the socket out of kubeadm-flags.env, unless the kubelet or kubeadm would come to harm without it.
func planFlags(node string, kubelet kubeletState, source socketSource) (edit, check.Findings) {
	text := string(kubelet.files[kubeadm.KubeletFlags].Data)
	change, notes := edit{kubeadm.KubeletFlags, text, text}, kubelet.overrides(node)
	if !setsSocketFlag.MatchString(text) {
		return change, notes
	}
	kept := func(why, cure string) check.Findings {
		return append(notes, check.CRISocketKept.Warn(node,
			fmt.Sprintf("--%s stays in %s: %s", socketFlag, kubeadm.KubeletFlags, why), cure)...)
	}
	matches := slices.DeleteFunc(kubeadm.FindKubeletArgs(text), func(a kubeadm.KubeletArgs) bool { return !a.Plain })
	if len(matches) != 1 || len(setsSocketFlag.FindAllString(text, -1)) != 1 ||
		!strings.Contains(text[matches[0].Start:matches[0].End], socketFlag) {
		return change, kept("the file is not as kubeadm writes it",
			`make it one line, KUBELET_KUBEADM_ARGS="FLAGS", and run this again`)
	}
	start, end := matches[0].Start, matches[0].End
	words, flags := kubeadm.ParseFlags(strings.Fields(text[start:end]))
	for _, flag := range flags {
		if flag.Name != socketFlag {
			words = append(words, flag.Words...)
		}
	}
	why, cure := kubelet.needsFlag(source, len(words) == 0)
	if why != "" {
		notes = kept(why, cure)
		if written, _ := flags.Get(socketFlag); kubeadm.SocketURL(written) == kubelet.socket {
			return change, notes
		}
		words = slices.Insert(words, 0, "--"+socketFlag+"="+kubelet.socket)
	}
	change.after = text[:start] + strings.Join(words, " ") + text[end:]
	return change, notes
}

// needsFlag says why the flag must stay, or returns "".
func (k kubeletState) needsFlag(source socketSource, onlyFlag bool) (why, cure string) {
	config, _ := k.flags.Get("config")
	dropIn, dropInSocket := k.dropIn()
	switch {
	case !source.readsFile():
		return "an upgrade would rewrite " + kubeadm.KubeletConfig + " without the socket", source.cure
	case path.Clean(config) != kubeadm.KubeletConfig:
		return "the kubelet's --config is not " + kubeadm.KubeletConfig,
			"set " + socketField + " in the file that it reads, and remove the flag"
	case dropIn != "" && !sameSocket(dropInSocket, k.socket) && k.otherFlagSource() == "":
		return fmt.Sprintf("without it, %s would move the kubelet to %s", dropIn, dropInSocket),
			"take " + socketField + " out of that file, and run this again"
	case onlyFlag && !source.takesEmptyFlags:
		return "it is the only flag there, and this kubeadm cannot upgrade a node that has none",
			"nothing for now; run this again on 1.36 or later"
	}
	return "", ""
}

// overrides reports settings that win over config.yaml, and so over the instance file.
func (k kubeletState) overrides(node string) check.Findings {
	var findings check.Findings
	report := func(where, setting string) {
		findings = append(findings, check.CRISocketOverridden.Warn(node,
			fmt.Sprintf("%s sets %s, which overrides %s; the kubelet uses %s",
				where, setting, kubeadm.KubeletInstanceConfig, k.socket),
			"remove it there, so that the socket is set in one place")...)
	}
	if where := k.otherFlagSource(); where != "" {
		report(where, "--"+socketFlag)
	}
	if dropIn, _ := k.dropIn(); dropIn != "" {
		report("the --config-dir drop-in "+dropIn, socketField)
	}
	return findings
}

// otherFlagSource names what, besides kubeadm-flags.env, gives the kubelet the flag.
func (k kubeletState) otherFlagSource() string {
	for _, file := range extraArgsFiles {
		if setsSocketFlag.Match(k.files[file].Data) {
			return file
		}
	}
	given := 0
	for _, flag := range k.flags {
		if flag.Name == socketFlag {
			given++
		}
	}
	if given > strings.Count(string(k.files[kubeadm.KubeletFlags].Data), "--"+socketFlag) {
		return "the kubelet's systemd unit"
	}
	return ""
}

// dropIn returns the last file in --config-dir that sets a socket.
func (k kubeletState) dropIn() (file, socket string) {
	dir, _ := k.flags.Get("config-dir")
	if dir == "" {
		return "", ""
	}
	for _, entry := range k.files.Below(dir) {
		if set := socketIn(entry.Data); set != "" && path.Ext(entry.Path) == ".conf" {
			file, socket = path.Clean(entry.Path), set
		}
	}
	return file, socket
}
