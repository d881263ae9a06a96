package remove

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// Programs that are given the host and the port apart name the host like this: Cilium, Calico, and client-go itself.
var hostSetting = regexp.MustCompile(`(?i)(kubernetes|k8s)[-_]?service[-_]?host`)

// apiAddress is every way to name the node's API server.
type apiAddress struct {
	hosts []string
	port  string
}

// in finds host:port in a text, but not as part of a longer name, address or port.
func (a apiAddress) in(text string) bool {
	return slices.ContainsFunc(a.hosts, func(host string) bool {
		return regexp.MustCompile(
			`(?i)(^|[^\w.-])` + regexp.QuoteMeta(net.JoinHostPort(host, a.port)) + `($|\D)`).MatchString(text)
	})
}

func (a apiAddress) inSetting(name, value string) bool {
	return a.in(value) ||
		hostSetting.MatchString(name) && slices.Contains(a.hosts, strings.ToLower(strings.Trim(value, "[] \n")))
}

func (a apiAddress) inPod(spec corev1.PodSpec) bool {
	return slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers),
		func(container corev1.Container) bool {
			return a.in(strings.Join(slices.Concat(container.Command, container.Args), " ")) ||
				slices.ContainsFunc(container.Env, func(variable corev1.EnvVar) bool {
					return a.inSetting(variable.Name, variable.Value)
				})
		})
}

func (j *job) apiAddress() apiAddress {
	port := int(j.record.Endpoint.Port())
	if !j.record.Endpoint.IsValid() {
		port = kubeadm.DefaultAPIPort
	}
	address := apiAddress{hosts: []string{j.options.Name}, port: strconv.Itoa(port)}
	for _, own := range j.ownAddresses() {
		address.hosts = append(address.hosts, own.String())
	}
	return address
}

// checkDependents reports what would lose the API with this node, since it does not use the endpoint.
func (j *job) checkDependents(ctx context.Context) error {
	if err := j.checkBackends(ctx); err != nil || j.record.Committed {
		return err
	}
	address, endpoint := j.apiAddress(), j.State.EndpointAddress()
	if address.in(j.Session.Server) {
		j.dependent("your own kubeconfig", "point it at the endpoint, or pass --server https://"+endpoint)
	}
	if address.in(j.State.ClusterInfoServer) {
		j.dependent("ConfigMap kube-public/cluster-info", "set its server to https://"+endpoint)
	}
	j.checkEtcdClients()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return j.checkObjects(ctx, address) })
	if j.target != nil {
		group.Go(func() error {
			clients, err := connectedClients(ctx, j.target.Host, address.port)
			if err != nil {
				return err
			}
			j.checkTunnel(ctx)
			return errors.Join(j.checkNodes(ctx, address, clients), j.checkRunningProxies(ctx, clients))
		})
	}
	return group.Wait()
}

func (j *job) dependent(what, cure string) {
	j.Report(check.AddressStillNeeded.Block(j.options.Name, what+" uses its address, and not the endpoint", cure))
}

// unlessInstaller returns the cure, or points to the cluster's installer if it has one.
// The cure would trade an installer's balancer on each node for an endpoint that may be one node.
func (j *job) unlessInstaller(cure string) string {
	if name, _ := j.State.Installer(); name != "" {
		return "remove the node through " + name + ", which sets up each node's way to the API servers"
	}
	return cure
}

func (j *job) checkEtcdClients() {
	for _, peer := range j.peers {
		if servers, _ := peer.Manifests.Flags(kubeadm.APIServer).Get("etcd-servers"); j.member != nil &&
			slices.Contains(j.member.ClientURLs, servers) {
			j.Report(check.AddressStillNeeded.Block(j.options.Name,
				fmt.Sprintf("the API server on %s uses only this node's etcd member", peer.Name),
				"point its --etcd-servers at its own member"))
		}
	}
}

func (j *job) checkObjects(ctx context.Context, address apiAddress) error {
	cure := "change that to " + j.State.EndpointAddress()
	workload := func(kind string, object metav1.ObjectMeta, pod corev1.PodSpec) {
		if address.inPod(pod) {
			j.dependent(fmt.Sprintf("%s %s/%s", kind, object.Namespace, object.Name), j.unlessInstaller(cure))
		}
	}
	for _, set := range j.daemonSets {
		workload("DaemonSet", set.ObjectMeta, set.Spec.Template.Spec)
	}
	configMaps := map[string]map[string]string{}
	err := cluster.SearchSystem(ctx, j.Session.Client, func(o *corev1.ConfigMap) {
		configMaps[o.Name] = o.Data
		for _, key := range slices.Sorted(maps.Keys(o.Data)) {
			if address.inSetting(key, o.Data[key]) {
				j.dependent(fmt.Sprintf("key %s of ConfigMap kube-system/%s", key, o.Name),
					j.unlessInstaller(cure+", and restart the pods that read it"))
			}
		}
	}, workload)
	j.checkLoopback(configMaps, address.port)
	return err
}
