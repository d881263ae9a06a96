package images

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const defaultRepository = "registry.k8s.io"

var (
	repositoryPattern = regexp.MustCompile(
		`^([a-zA-Z0-9][a-zA-Z0-9.-]*|\[[0-9a-fA-F:]+\])(:\d+)?(/[a-z0-9][a-z0-9._-]*)*$`)
	tagPattern = regexp.MustCompile(`^\w[\w.-]{0,127}(@[a-z0-9]+:[0-9a-f]+)?$`)
)

// Settings is the part of a ClusterConfiguration that decides the images.
type Settings struct {
	KubernetesVersion string `json:"kubernetesVersion"`
	ImageRepository   string `json:"imageRepository"`
	Etcd              struct {
		Local    override  `json:"local"`
		External *struct{} `json:"external"`
	} `json:"etcd"`
	DNS struct {
		override
		Disabled bool `json:"disabled"`
	} `json:"dns"`
	Proxy struct {
		Disabled bool `json:"disabled"`
	} `json:"proxy"`
}

type override struct {
	ImageRepository string `json:"imageRepository,omitempty"`
	ImageTag        string `json:"imageTag,omitempty"`
}

// parseSettings reads as kubeadm does: capitals count, and so does the API version.
func parseSettings(clusterConfiguration string) (Settings, error) {
	var document struct {
		APIVersion string `json:"apiVersion"`
		Settings
	}
	text, err := yaml.YAMLToJSON([]byte(clusterConfiguration))
	if err == nil {
		err = utiljson.Unmarshal(text, &document)
	}
	if err != nil {
		return Settings{}, fmt.Errorf("reading the ClusterConfiguration: %w", err)
	}
	settings := document.Settings
	if strings.HasPrefix(document.APIVersion, "kubeadm.k8s.io/") && document.APIVersion != kubeadm.V1beta4 {
		settings.DNS.Disabled, settings.Proxy.Disabled = false, false
	}
	settings.ImageRepository = cmp.Or(settings.ImageRepository, defaultRepository)
	return settings, settings.validate()
}

func (s Settings) validate() error {
	for _, part := range []struct {
		path string
		override
	}{{"", override{ImageRepository: s.ImageRepository}}, {"etcd.local.", s.Etcd.Local}, {"dns.", s.DNS.override}} {
		if part.ImageRepository != "" && !repositoryPattern.MatchString(part.ImageRepository) {
			return fmt.Errorf("%simageRepository is %q; it must be like registry.example.com/kubernetes, "+
				"with no scheme, tag or final slash", part.path, part.ImageRepository)
		}
		if part.ImageTag != "" && !tagPattern.MatchString(part.ImageTag) {
			return fmt.Errorf("%simageTag is %q; it must be only a tag, such as 3.6.5-0", part.path, part.ImageTag)
		}
	}
	return nil
}

// FullVersion spells a supported version, such as 1.34.3, as kubeadm does.
func FullVersion(text string) (string, error) {
	parsed, err := version.ParseSemantic(text)
	if err != nil {
		return "", fmt.Errorf("%q is not a fixed Kubernetes version: name one, as in v1.34.3", text)
	}
	_, err = kubeadm.ReleaseOf(text)
	return "v" + parsed.String(), err
}

// forKubeadm returns the settings as a kubeadm configuration file.
// It leaves out all that has no bearing on images, so that a release's kubeadm answers even if it would refuse the
// configuration's API version or feature gates, and on a machine that is no node.
func (s Settings) forKubeadm() ([]byte, error) {
	fixed, err := FullVersion(s.KubernetesVersion)
	if err != nil {
		return nil, err
	}
	release, _ := kubeadm.ReleaseOf(fixed)
	cluster, err := yaml.Marshal(map[string]any{
		"apiVersion": release.ConfigAPI, "kind": "ClusterConfiguration", "kubernetesVersion": fixed,
		"imageRepository": s.ImageRepository, "etcd": map[string]override{"local": s.Etcd.Local}, "dns": s.DNS.override,
	})
	// Without these, kubeadm looks for a default route, a valid host name and a lone container runtime.
	// It does not use them.
	const node = "kind: InitConfiguration\nlocalAPIEndpoint: {advertiseAddress: 192.0.2.1}\n" +
		"nodeRegistration: {name: none, criSocket: \"unix:///dev/null\"}\n"
	return fmt.Appendf(cluster, "---\napiVersion: %s\n%s", release.ConfigAPI, node), err
}

func (s Settings) withoutUnused(images Images) Images {
	if s.Etcd.External != nil {
		images.Etcd = ""
	}
	if s.DNS.Disabled {
		images.DNS = ""
	}
	if s.Proxy.Disabled {
		images.Proxy = ""
	}
	return images
}

// name works out the images by kubeadm's rules, given the tags that a release has built in.
func (s Settings) name(release kubeadm.ImageTags) Images {
	component := func(name string) string {
		return s.ImageRepository + "/" + name + ":" + strings.ReplaceAll(s.KubernetesVersion, "+", "_")
	}
	dnsRepository := cmp.Or(s.DNS.ImageRepository, s.ImageRepository)
	if dnsRepository == defaultRepository {
		dnsRepository += "/coredns"
	}
	return s.withoutUnused(Images{
		APIServer: component(kubeadm.APIServer), ControllerManager: component(kubeadm.ControllerManager),
		Scheduler: component(kubeadm.Scheduler), Proxy: component("kube-proxy"),
		Etcd: cmp.Or(s.Etcd.Local.ImageRepository, s.ImageRepository) + "/etcd:" +
			cmp.Or(s.Etcd.Local.ImageTag, release.Etcd),
		DNS:   dnsRepository + "/coredns:" + cmp.Or(s.DNS.ImageTag, release.DNS),
		Pause: s.ImageRepository + "/pause:" + release.Pause,
	})
}
