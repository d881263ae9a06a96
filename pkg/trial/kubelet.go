package trial

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// noConfig cannot exist. The kubelet's --version comes before it looks at feature gates; failing to
// load its configuration comes just after, and before it does anything.
const noConfig = "/dev/null/cpjoin-trial"

const dropInDepth = 8

// kubeletFlag is a flag, and the file that gives it.
type kubeletFlag struct {
	kubeadm.Flag
	file string
}

// Kubelet reports the flags and feature gates that the kubelet at the path binary would reject, with the
// file that sets each. flagsFile and config stand in for the node's kubeadm-flags.env and config.yaml.
// Everyone must be allowed to execute the binary, since it is run as nobody.
func Kubelet(ctx context.Context, on Node, binary string, flagsFile, config []byte) (check.Findings, error) {
	node := on.Node.Name
	service, err := ReadUnit(ctx, on.Host, "")
	if err != nil {
		return nil, err
	}
	service.environmentFiles[kubeadm.KubeletFlags] = string(flagsFile)
	var findings check.Findings
	words, certain := service.arguments()
	if !certain {
		findings = check.RejectedFlags.Warn(node,
			"the kubelet is started through another program, so only the flags in kubeadm's variables were tried",
			"compare the others with the new kubelet's --help")
	}
	given := kubeletFlags(words)
	configs, err := on.kubeletConfigs(ctx, plainFlags(given), config)
	if err != nil {
		return nil, err
	}
	gates, unreadable := configuredGates(node, configs)
	// Of two settings of a gate the later wins, and flags win over files.
	given = append(gates, given...)
	found, err := rejections(withoutFlags(plainFlags(given), "config", "config-dir"),
		func(args []string) (string, error) {
			output, _, err := on.run(ctx, "kubelet", binary, nil, append([]string{"--config=" + noConfig}, args...))
			if err != nil || strings.Contains(output, noConfig) {
				return "", err
			}
			return complaintIn(output), nil
		})
	for _, rejected := range found {
		findings = append(findings, reportKubelet(node, rejected, given)...)
	}
	return append(findings, unreadable...), err
}

func kubeletFlags(words []sourced) []kubeletFlag {
	texts := make([]string, len(words))
	for i, word := range words {
		texts[i] = word.text
	}
	operands, flags := kubeadm.ParseFlags(texts)
	var given []kubeletFlag
	next := len(operands)
	for _, flag := range flags {
		given = append(given, kubeletFlag{flag, words[next].file})
		next += len(flag.Words)
	}
	return given
}

func plainFlags(given []kubeletFlag) kubeadm.Flags {
	var flags kubeadm.Flags
	for _, flag := range given {
		flags = append(flags, flag.Flag)
	}
	return flags
}

// kubeletConfigs returns the configuration files that the kubelet would read, in its order.
func (n Node) kubeletConfigs(ctx context.Context, flags kubeadm.Flags, config []byte) ([]sourced, error) {
	var configs []sourced
	file, _ := flags.Get("config")
	dir, _ := withDashes(flags).Get("config-dir")
	var paths []string
	if file == "" || path.Clean(file) == kubeadm.KubeletConfig {
		configs = []sourced{{string(config), kubeadm.KubeletConfig}}
	} else {
		paths = []string{file}
	}
	if dir != "" {
		dir = path.Clean(dir)
		paths = append(paths, dir)
	}
	files, err := n.Host.Read(ctx, dropInDepth, paths...)
	if err != nil {
		return nil, err
	}
	if configs == nil {
		configs = []sourced{{string(files[file].Data), file}}
	}
	for _, dropIn := range files.Below(dir) {
		if dir != "" && path.Ext(dropIn.Path) == ".conf" {
			configs = append(configs, sourced{string(dropIn.Data), dropIn.Path})
		}
	}
	return configs, nil
}

func withDashes(flags kubeadm.Flags) kubeadm.Flags {
	flags = slices.Clone(flags)
	for i := range flags {
		flags[i].Name = strings.ReplaceAll(flags[i].Name, "_", "-")
	}
	return flags
}

// configuredGates spells the files' feature gates as flags.
func configuredGates(node string, configs []sourced) (gates []kubeletFlag, unreadable check.Findings) {
	for _, config := range configs {
		var fields struct {
			FeatureGates map[string]*bool `json:"featureGates"`
		}
		// The parser's error may quote the file, which may hold a secret.
		if yaml.Unmarshal([]byte(config.text), &fields) != nil {
			unreadable = append(unreadable, check.RejectedFlags.Block(node,
				config.file+" is not YAML whose featureGates are true or false", "correct that file")...)
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(fields.FeatureGates)) {
			if enabled := fields.FeatureGates[name]; enabled != nil {
				gates = append(gates, kubeletFlag{
					newFlag(gatesFlag, fmt.Sprintf("%s=%t", name, *enabled)), config.file,
				})
			} else { // a drop-in's null unsets it
				gates = slices.DeleteFunc(gates, func(gate kubeletFlag) bool { return setsGate(gate.Flag, name) })
			}
		}
	}
	return gates, unreadable
}

func reportKubelet(node string, rejected rejection, given []kubeletFlag) check.Findings {
	var files []string
	for _, flag := range given {
		if (rejected.flag != "" && sameFlag(flag.Name, rejected.flag) || setsGate(flag.Flag, rejected.gate)) &&
			!slices.Contains(files, flag.file) {
			files = append(files, flag.file)
		}
	}
	if len(files) == 0 {
		return check.RejectedFlags.Block(node, "the new kubelet "+rejected.problem,
			rejected.fix+" the files that `systemctl cat kubelet` shows or names")
	}
	var findings check.Findings
	for _, file := range files {
		cure := rejected.fix + " " + file
		switch {
		case file == kubeadm.KubeletConfig:
			cure = rejected.fix + " featureGates (kubectl -n kube-system edit configmap kubelet-config), " +
				"or the patch or hand edit of that file that sets it"
		case strings.Contains(file, "/systemd/"):
			cure += ", and run `systemctl daemon-reload`"
		}
		findings = append(findings, check.RejectedFlags.Block(node,
			fmt.Sprintf("the new kubelet %s, set in %s", rejected.problem, file), cure)...)
	}
	return findings
}
