package join

import (
	"cmp"
	"context"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// checkConflicts looks for what stands where the components will go. After an interruption, that is our own work.
func (c *candidate) checkConflicts(ctx context.Context) error {
	// Components hold their ports for a while after a guard has fired and gone.
	if !c.resumed {
		c.checkPorts()
	}
	if !c.config().StackedEtcd() || c.found[etcdGuard] != "" || c.record.Committed {
		return nil
	}
	dirs := c.planned.EtcdDirs()
	files, err := c.Host.List(ctx, 1, dirs...)
	for _, dir := range dirs {
		c.job.Report(check.DataDirNotEmpty(c.Name, dir, files.Below(dir)))
	}
	return err
}

// checkPorts never tells the user to stop the proxy by which the node's own kubelet reaches the API.
func (c *candidate) checkPorts() {
	needed := neededPorts(c.planned)
	if port, proxied := c.kubeletProxyPort(); proxied && needed[port] != "" && c.Machine.Listening[port] {
		c.job.Report(check.KubeletProxyPort(c.Name, port, needed[port]))
		delete(needed, port)
	}
	c.job.Report(check.PortsInUse(c.Machine, needed))
}

// kubeletProxyPort is the port of the kubelet's server, if that is on the node itself.
func (c *candidate) kubeletProxyPort() (uint16, bool) {
	endpointHost, _ := c.config().Endpoint()
	for _, entry := range kubeconfig.Clusters(c.Files[kubeadm.KubeletKubeconfig].Data) {
		server, err := url.Parse(entry.Server)
		if err != nil {
			continue
		}
		address, _ := netip.ParseAddr(server.Hostname())
		port, _ := strconv.ParseUint(cmp.Or(server.Port(), "443"), 10, 16)
		if c.Machine.Holds(address) || server.Hostname() == "localhost" ||
			server.Hostname() == endpointHost && slices.ContainsFunc(c.Machine.EndpointAddresses, c.Machine.Holds) {
			return uint16(port), true
		}
	}
	return 0, false
}

func neededPorts(manifests staticpod.Manifests) map[uint16]string {
	ports := map[uint16]string{}
	add := func(port, component string) {
		if number, err := strconv.ParseUint(port, 10, 16); err == nil && number != 0 {
			ports[uint16(number)] = component
		}
	}
	for component, fallback := range map[string]string{
		kubeadm.APIServer: "6443", kubeadm.ControllerManager: "10257", kubeadm.Scheduler: "10259",
	} {
		port, _ := manifests.Flags(component).Get("secure-port")
		add(cmp.Or(port, fallback), component)
	}
	for _, flag := range manifests.Flags(kubeadm.Etcd) {
		if strings.HasPrefix(flag.Name, "listen-") {
			for listen := range strings.SplitSeq(flag.Value, ",") {
				add(listen[strings.LastIndex(listen, ":")+1:], kubeadm.Etcd)
			}
		}
	}
	return ports
}
