package rehearse

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// kubeletSettings is the part of a KubeletConfiguration that matters past the point where a rehearsal stops.
type kubeletSettings struct {
	Address                      string            `json:"address"`
	Port                         int               `json:"port"`
	EnableServer                 *bool             `json:"enableServer"`
	EnableDebuggingHandlers      *bool             `json:"enableDebuggingHandlers"`
	StaticPodPath                string            `json:"staticPodPath"`
	CgroupDriver                 string            `json:"cgroupDriver"`
	ResolvConf                   *string           `json:"resolvConf"`
	PodCIDR                      string            `json:"podCIDR"`
	AllowedUnsafeSysctls         []string          `json:"allowedUnsafeSysctls"`
	RotateCertificates           bool              `json:"rotateCertificates"`
	ServerTLSBootstrap           bool              `json:"serverTLSBootstrap"`
	TLSCertFile                  string            `json:"tlsCertFile"`
	ProtectKernelDefaults        bool              `json:"protectKernelDefaults"`
	CPUManagerPolicy             string            `json:"cpuManagerPolicy"`
	CPUManagerPolicyOptions      map[string]string `json:"cpuManagerPolicyOptions"`
	ReservedSystemCPUs           string            `json:"reservedSystemCPUs"`
	MemoryManagerPolicy          string            `json:"memoryManagerPolicy"`
	KubeReserved                 map[string]string `json:"kubeReserved"`
	SystemReserved               map[string]string `json:"systemReserved"`
	EvictionHard                 map[string]string `json:"evictionHard"`
	EnforceNodeAllocatable       []string          `json:"enforceNodeAllocatable"`
	KubeReservedCgroup           string            `json:"kubeReservedCgroup"`
	SystemReservedCgroup         string            `json:"systemReservedCgroup"`
	MaxPods                      int               `json:"maxPods"`
	PodsPerCore                  int               `json:"podsPerCore"`
	MergeDefaultEvictionSettings bool              `json:"mergeDefaultEvictionSettings"`
	Authentication               struct {
		X509 struct {
			ClientCAFile string `json:"clientCAFile"`
		} `json:"x509"`
	} `json:"authentication"`

	// rootDir, certDir and kubeconfig are settings that only flags give.
	rootDir, certDir, kubeconfig string
	// unreadable means that a configuration file is missing or malformed.
	unreadable bool
}

func readRunningKubelet(ctx context.Context, client kubernetes.Interface, node string, into *kubeletSettings) error {
	body, err := retry.Value(ctx, func(ctx context.Context) ([]byte, error) {
		return client.CoreV1().RESTClient().Get().Resource("nodes").Name(node).SubResource("proxy").Suffix("configz").
			SetHeader("Accept", "application/json").DoRaw(ctx)
	})
	if err == nil {
		err = json.Unmarshal(body, &struct {
			Settings *kubeletSettings `json:"kubeletconfig"`
		}{into})
	}
	if err != nil {
		return fmt.Errorf("reading the kubelet's settings on %s: %w", node, err)
	}
	return nil
}

func (c kubeletCheck) settingsOf(
	ctx context.Context, launch kubeletLaunch, written map[string][]byte,
) (kubeletSettings, error) {
	files, err := c.disk.read(ctx, written, launch.path("config", ""), launch.path("config-dir", ""))
	return mergeKubeletSettings(launch, files), err
}

// path returns the file that a flag names.
func (l kubeletLaunch) path(flag, otherwise string) string {
	value, _ := l.flags.Get(flag)
	return resolveAgainst(cmp.Or(l.start.Directory, "/"), cmp.Or(value, otherwise))
}

func resolveAgainst(dir, name string) string {
	switch {
	case name == "":
		return ""
	case path.IsAbs(name):
		return path.Clean(name)
	}
	return path.Join(dir, name)
}

// mergeKubeletSettings works out the settings that a kubelet would start with.
// It lets drop-ins win over the configuration file, and flags over both, as the kubelet does.
func mergeKubeletSettings(launch kubeletLaunch, files host.Files) kubeletSettings {
	s := kubeletSettings{
		rootDir:    launch.path("root-dir", kubeletRoot),
		certDir:    launch.path("cert-dir", kubeletCertDir),
		kubeconfig: launch.path("kubeconfig", ""),
	}
	config, dir := launch.path("config", ""), launch.path("config-dir", "")
	var layers []host.File
	if config != "" {
		layers, s.unreadable = append(layers, files[config]), !files.Has(config)
	}
	for _, file := range files.Below(dir) {
		if dir != "" && path.Ext(file.Path) == ".conf" {
			layers = append(layers, file)
		}
	}
	merged := []byte("{}")
	for _, layer := range layers {
		patch, err := yaml.YAMLToJSON(layer.Data)
		if err == nil {
			merged, err = jsonpatch.MergePatch(merged, patch)
		}
		s.unreadable = s.unreadable || err != nil
	}
	s.unreadable = json.Unmarshal(merged, &s) != nil || s.unreadable
	for _, name := range []*string{&s.StaticPodPath, s.ResolvConf, &s.TLSCertFile} {
		if name != nil {
			*name = resolveAgainst(path.Dir(config), *name)
		}
	}
	for _, flag := range launch.flags {
		s.apply(flag)
	}
	return s
}

func (s *kubeletSettings) apply(flag kubeadm.Flag) {
	enabled, _ := strconv.ParseBool(cmp.Or(flag.Value, "true"))
	switch field := map[string]any{
		"address": &s.Address, "port": &s.Port, "enable-server": &s.EnableServer,
		"enable-debugging-handlers": &s.EnableDebuggingHandlers,
		"pod-manifest-path":         &s.StaticPodPath, "cgroup-driver": &s.CgroupDriver, "resolv-conf": &s.ResolvConf,
		"allowed-unsafe-sysctls": &s.AllowedUnsafeSysctls, "rotate-certificates": &s.RotateCertificates,
		"rotate-server-certificates": &s.ServerTLSBootstrap, "tls-cert-file": &s.TLSCertFile,
		"protect-kernel-defaults": &s.ProtectKernelDefaults, "cpu-manager-policy": &s.CPUManagerPolicy,
		"cpu-manager-policy-options": &s.CPUManagerPolicyOptions, "reserved-cpus": &s.ReservedSystemCPUs,
		"memory-manager-policy": &s.MemoryManagerPolicy,
		"kube-reserved":         &s.KubeReserved,
		"system-reserved":       &s.SystemReserved,
		"eviction-hard":         &s.EvictionHard, "enforce-node-allocatable": &s.EnforceNodeAllocatable,
		"kube-reserved-cgroup": &s.KubeReservedCgroup, "system-reserved-cgroup": &s.SystemReservedCgroup,
		"client-ca-file": &s.Authentication.X509.ClientCAFile, "max-pods": &s.MaxPods, "pods-per-core": &s.PodsPerCore,
	}[flag.Name].(type) {
	case *string:
		*field = flag.Value
	case **string:
		*field = &flag.Value
	case *bool:
		*field = enabled
	case **bool:
		*field = &enabled
	case *int:
		*field, _ = strconv.Atoi(flag.Value)
	case *[]string:
		*field = strings.FieldsFunc(flag.Value, func(r rune) bool { return r == ',' })
	case *map[string]string:
		*field = map[string]string{}
		for pair := range strings.SplitSeq(strings.ReplaceAll(flag.Value, "<", "="), ",") {
			name, value, _ := strings.Cut(pair, "=")
			(*field)[strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
	}
}

func (s kubeletSettings) resolvConf() string {
	return *cmp.Or(s.ResolvConf, new("/etc/resolv.conf"))
}

// reservedCgroups lists the cgroups that must exist before the kubelet starts.
func (s kubeletSettings) reservedCgroups() (names []string) {
	for key, name := range map[string]string{
		"kube-reserved": s.KubeReservedCgroup, "system-reserved": s.SystemReservedCgroup,
	} {
		if name != "" &&
			(slices.Contains(s.EnforceNodeAllocatable, key) ||
				slices.Contains(s.EnforceNodeAllocatable, key+"-compressible")) {
			names = append(names, name)
		}
	}
	return names
}
