package upgrade

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/configfile"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// kubeadm waits as long for a component, and for the kubelet.
const defaultHealthTimeout = 4 * time.Minute

// Config is the file behind --config or -f. Its zero value changes nothing.
type Config struct {
	// source is what findings call it.
	source    string
	documents Documents
	upgrade   upgradeConfiguration
	// ignored lists the kinds of its other documents.
	ignored []string
}

// upgradeConfiguration is the part of kubeadm's type that cpjoin honours.
type upgradeConfiguration struct {
	metav1.TypeMeta `json:",inline"`
	Apply           commandOptions             `json:"apply"`
	Node            commandOptions             `json:"node"`
	Timeouts        map[string]metav1.Duration `json:"timeouts,omitempty"`
}

type commandOptions struct {
	KubernetesVersion     string      `json:"kubernetesVersion,omitempty"`
	ForceUpgrade          bool        `json:"forceUpgrade,omitempty"`
	DryRun                bool        `json:"dryRun,omitempty"`
	CertificateRenewal    *bool       `json:"certificateRenewal,omitempty"`
	EtcdUpgrade           *bool       `json:"etcdUpgrade,omitempty"`
	IgnorePreflightErrors []string    `json:"ignorePreflightErrors,omitempty"`
	SkipPhases            []string    `json:"skipPhases,omitempty"`
	Patches               *patchesDir `json:"patches,omitempty"`
}

type patchesDir struct {
	Directory string `json:"directory"`
}

var (
	nodePhases = []string{
		"preflight", "kubeconfig", "kubelet-config", "addon", "addon/coredns", "addon/kube-proxy", "post-upgrade",
	}
	applyPhases = append([]string{"upload-config/kubelet", "bootstrap-token"}, nodePhases...)
)

// ParseConfig reads an upgrade's --config: a ClusterConfiguration, an UpgradeConfiguration, or both.
func ParseConfig(name string, file []byte) (Config, error) {
	config, err := parseDocuments(name, file)
	if err == nil && config.documents.Cluster == "" && config.upgrade.Kind == "" {
		return Config{}, fmt.Errorf("%s holds neither a ClusterConfiguration nor an UpgradeConfiguration; start from "+
			"`kubectl cpjoin config view`", name)
	}
	for kind, text := range map[string]*string{
		kubeletKind: &config.documents.Kubelet, proxyKind: &config.documents.Proxy,
	} {
		if *text != "" {
			config.ignored, *text = append(config.ignored, kind), ""
		}
	}
	slices.Sort(config.ignored)
	config.source = "--config"
	return config, err
}

// ParseDocuments reads the file of a change of the configuration, which may hold the kubelet's and kube-proxy's too.
func ParseDocuments(name string, file []byte) (Config, error) {
	config, err := parseDocuments(name, file)
	if err == nil && config.documents == (Documents{}) {
		return Config{}, fmt.Errorf("%s holds no ClusterConfiguration, %s or %s; "+
			"start from `kubectl cpjoin config view`",
			name, kubeletKind, proxyKind)
	}
	return config, err
}

func parseDocuments(name string, file []byte) (Config, error) {
	// The migration is wanted for its checks, which name the line.
	checked, err := configfile.Migrate(name, file)
	if err != nil {
		return Config{}, err
	}
	if index := slices.IndexFunc(checked.Warnings, func(w configfile.Warning) bool { return w.BadField }); index >= 0 {
		return Config{}, errors.New(checked.Warnings[index].String())
	}
	config := Config{source: name}
	for document, err := range configfile.Documents(configfile.Text(file)) {
		if err == nil {
			err = config.add(document)
		}
		if err != nil {
			return Config{}, fmt.Errorf("%s: %w", name, err)
		}
	}
	return config, nil
}

func (c *Config) add(document []byte) error {
	var meta metav1.TypeMeta
	if err := yaml.Unmarshal(document, &meta); err != nil {
		return err
	}
	text := map[string]*string{
		"ClusterConfiguration": &c.documents.Cluster, kubeletKind: &c.documents.Kubelet, proxyKind: &c.documents.Proxy,
	}[meta.Kind]
	switch {
	case text != nil && *text == "":
		// A ConfigMap with a carriage return in it is shown as one long line.
		lines := strings.ReplaceAll(string(document), "\r\n", "\n")
		*text = strings.Trim(strings.TrimPrefix(lines, "---\n"), "\n") + "\n"
		if meta.Kind == "ClusterConfiguration" {
			_, err := kubeadm.ParseClusterConfiguration(*text)
			return err
		}
	case meta.Kind == "UpgradeConfiguration" && c.upgrade.Kind == "":
		if err := yaml.Unmarshal(document, &c.upgrade); err != nil {
			return err
		}
		return cmp.Or(c.upgrade.Apply.validate("apply", applyPhases), c.upgrade.Node.validate("node", nodePhases))
	case text != nil || meta.Kind == "UpgradeConfiguration":
		return fmt.Errorf("it holds more than one %s; keep one", meta.Kind)
	case meta.Kind != "":
		c.ignored = append(c.ignored, meta.Kind)
	}
	return nil
}

func (o commandOptions) validate(field string, phases []string) error {
	for _, phase := range o.SkipPhases {
		if !slices.Contains(phases, phase) {
			return fmt.Errorf("%s.skipPhases: %q cannot be skipped; choose among %s",
				field, phase, strings.Join(phases, ", "))
		}
	}
	switch {
	case o.Patches != nil && o.Patches.Directory != "":
		return fmt.Errorf("%s.patches names a directory on the nodes; "+
			"remove it, and pass --patches with a directory on this workstation", field)
	case o.DryRun:
		return fmt.Errorf("%s.dryRun is not honoured; remove it, and pass --dry-run", field)
	}
	return nil
}

// optionsFor returns the UpgradeConfiguration's settings for a node.
// It merges both sections for a control-plane node, since any of them may be the one that runs apply.
func (c Config) optionsFor(controlPlane bool) commandOptions {
	apply, node := c.upgrade.Apply, c.upgrade.Node
	if !controlPlane {
		return node
	}
	return commandOptions{
		CertificateRenewal:    cmp.Or(apply.CertificateRenewal, node.CertificateRenewal),
		EtcdUpgrade:           cmp.Or(apply.EtcdUpgrade, node.EtcdUpgrade),
		IgnorePreflightErrors: slices.Concat(apply.IgnorePreflightErrors, node.IgnorePreflightErrors),
		SkipPhases:            slices.Concat(apply.SkipPhases, node.SkipPhases),
	}
}

func (o commandOptions) skips(phase string) bool {
	parent, _, _ := strings.Cut(phase, "/")
	return slices.Contains(o.SkipPhases, phase) || slices.Contains(o.SkipPhases, parent)
}

func (o commandOptions) renews() bool { return o.CertificateRenewal == nil || *o.CertificateRenewal }

func (o commandOptions) upgradesEtcd() bool { return o.EtcdUpgrade == nil || *o.EtcdUpgrade }

func (c Config) timeout(name string) time.Duration {
	return cmp.Or(c.upgrade.Timeouts[name].Duration, defaultHealthTimeout)
}
