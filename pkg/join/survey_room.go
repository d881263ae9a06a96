package join

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// checkRoom looks for what stands where the components will go. After an interruption, that is our own work.
func (c *candidate) checkRoom(ctx context.Context) error {
	// Components hold their ports for a while after a guard has fired and gone.
	if !c.resumed {
		c.report(check.FreePorts(c.machine, neededPorts(c.manifests)))
	}
	if !c.config.StackedEtcd() || c.found[etcdGuard] != "" || c.record.Committed {
		return nil
	}
	dirs := c.manifests.EtcdDirs()
	files, err := c.host.List(ctx, 1, dirs...)
	for _, dir := range dirs {
		c.report(check.EmptyDataDir(c.name, dir, files.Below(dir)))
	}
	return err
}

func neededPorts(manifests controlplane.Manifests) map[uint16]string {
	ports := map[uint16]string{}
	add := func(port, component string) {
		if number, err := strconv.ParseUint(port, 10, 16); err == nil && number != 0 {
			ports[uint16(number)] = component
		}
	}
	for component, fallback := range map[string]string{kubeadm.APIServer: "6443", kubeadm.ControllerManager: "10257", kubeadm.Scheduler: "10259"} {
		port, _ := manifests.Flags(component).Get("secure-port")
		add(cmp.Or(port, fallback), component)
	}
	for _, flag := range manifests.Flags(kubeadm.Etcd) {
		if strings.HasPrefix(flag.Name, "listen-") {
			for url := range strings.SplitSeq(flag.Value, ",") {
				add(url[strings.LastIndex(url, ":")+1:], kubeadm.Etcd)
			}
		}
	}
	return ports
}
