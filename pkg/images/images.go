// Package images names the container images that a kubeadm cluster needs.
package images

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// Images are those of one version and configuration. One that the configuration does not use is "".
type Images struct {
	APIServer         string `json:"apiServer"`
	ControllerManager string `json:"controllerManager"`
	Scheduler         string `json:"scheduler"`
	Etcd              string `json:"etcd,omitempty"`
	Proxy             string `json:"proxy,omitempty"`
	DNS               string `json:"dns,omitempty"`
	Pause             string `json:"pause"`
}

// All lists the images that are used, in kubeadm's order. A control-plane node needs them all.
func (i Images) All() []string {
	return used(i.APIServer, i.ControllerManager, i.Scheduler, i.Proxy, i.DNS, i.Pause, i.Etcd)
}

// Worker lists the images that a node without a control plane needs.
func (i Images) Worker() []string { return used(i.Proxy, i.DNS, i.Pause) }

func used(images ...string) []string { return strings.Fields(strings.Join(images, " ")) }

// List asks the kubeadm at that path on the node. The configuration's text must name a fixed version,
// since kubeadm would look a label such as "stable" up on the internet.
func List(ctx context.Context, on *host.Host, kubeadmPath string, config kubeadm.ClusterConfiguration) (Images, error) {
	output, err := on.Run(ctx, host.Script{
		Name: "list-images", Text: `"$@"`, Args: listCommand(kubeadmPath), Stdin: []byte(config.Text),
	})
	if err != nil {
		return Images{}, err
	}
	return parse(string(output))
}

func listCommand(kubeadmPath string) []string {
	return []string{kubeadmPath, "config", "images", "list", "--config=/dev/stdin"}
}

func parse(output string) (Images, error) {
	var images Images
	byName := map[string]*string{
		kubeadm.APIServer:         &images.APIServer,
		kubeadm.ControllerManager: &images.ControllerManager,
		kubeadm.Scheduler:         &images.Scheduler,
		kubeadm.Etcd:              &images.Etcd, "kube-proxy": &images.Proxy, "coredns": &images.DNS,
		"pause": &images.Pause,
	}
	for line := range strings.Lines(output) {
		image := strings.TrimSpace(line)
		name, _, _ := strings.Cut(path.Base(image), ":")
		// kubeadm prints some notices among the images.
		if field := byName[name]; field != nil && !strings.Contains(image, " ") {
			*field = image
		}
	}
	if len(used(images.APIServer, images.ControllerManager, images.Scheduler, images.Pause)) < 4 {
		return Images{}, fmt.Errorf("kubeadm's list of images is incomplete: %q", output)
	}
	return images, nil
}
