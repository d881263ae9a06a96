//go:build e2e && linux

// Package images_test lists and pulls images on a lab cluster, from a registry on its workstation.
package images_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/cpjoin/cpjoin/pkg/images"
	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const next = "1.34.3"

// rights are those in docs/images.md.
const rights = `
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: puller}, rules: [{apiGroups: [""], resources: [nodes], verbs: [get, list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: puller},
  roleRef: {kind: ClusterRole, name: puller}, subjects: [{kind: User, name: puller}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: puller, namespace: kube-system}, rules: [
  {apiGroups: [""], resources: [pods], verbs: [create, delete, get, list, watch]},
  {apiGroups: [""], resources: [pods/exec], verbs: [create]}, {apiGroups: [""], resources: [configmaps], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: puller, namespace: kube-system},
  roleRef: {kind: Role, name: puller}, subjects: [{kind: User, name: puller}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: puller, namespace: kube-public},
  rules: [{apiGroups: [""], resources: [configmaps], resourceNames: [cluster-info], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: puller, namespace: kube-public},
  roleRef: {kind: Role, name: puller}, subjects: [{kind: User, name: puller}]}`

func TestImages(t *testing.T) {
	r := harness.Up(t, lab.Options{Workers: 1})
	mirror, stop, err := r.ServeMirror(t.Context(), next)
	must(t, err)
	defer stop()

	t.Run("list", func(t *testing.T) {
		want := r.Shell(t, 1,
			`kubectl --kubeconfig /etc/kubernetes/admin.conf -n kube-system get configmap kubeadm-config -o jsonpath='{.data.ClusterConfiguration}' |
			kubeadm config images list --config /dev/stdin`) + "\n"
		if got := r.Plugin(t, "images", "list", "--mirror", mirror).Exits(0).Says("on n1").Stdout; got != want {
			t.Errorf("kubeadm lists\n%s", want)
		}
		r.Plugin(t, "images", "list", "1.34", "--mirror", mirror).Exits(0).Says("fetch kubeadm",
			"kube-apiserver:v"+next, "etcd:3.6.5-0")
		r.Plugin(t, "images", "list", "1.34.99", "--mirror", mirror).Exits(1).Says(
			"no control-plane node has kubeadm v1.34.99")
	})

	t.Run("pull", func(t *testing.T) {
		address := serveRegistry(t, r)
		config := harness.Dir(t, map[string]string{
			"c.yaml": fmt.Sprintf("apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"+
				"imageRepository: %s/k\netcd: {local: {imageTag: mine}}\n", address),
		}) + "/c.yaml"
		admin, pull := r.AsAdmin(), []string{"images", "pull", "--config", config, "--mirror", mirror, "--as", "puller"}
		admin.Plugin(t, pull...).Exits(1).Says("you may not create pods/exec")
		r.Apply(t, rights)

		var all []string
		for _, image := range []string{
			"kube-apiserver:v", "kube-controller-manager:v", "kube-scheduler:v", "kube-proxy:v",
		} {
			all = append(all, address+"/k/"+image+r.Version())
		}
		all = append(all, address+"/k/pause:3.10")
		push(t, r, all...)
		etcd := address + "/k/etcd:mine"
		var result struct {
			Details struct{ Nodes []images.NodeResult }
		}
		admin.Plugin(t, append(pull, "-o", "json")...).Exits(1).Says("[images:n1] image " + etcd).Decode(&result)
		if nodes := result.Details.Nodes; len(nodes) != 2 || !slices.Equal(nodes[0].Missing, []string{etcd}) ||
			!slices.Equal(nodes[1].Present, all[3:]) {
			t.Errorf("got %+v", nodes)
		}

		push(t, r, etcd)
		admin.Plugin(t, pull...).Exits(0).Says("n1 has 6 of 6 images", "n2 has 2 of 2 images")
		// The cluster has no CoreDNS.
		for node, want := range map[int][]string{1: append(slices.Clone(all), etcd), 2: all[3:]} {
			got := strings.Fields(r.Shell(t, node, "ctr -n k8s.io images ls -q | grep -F "+address+" | grep -v @"))
			if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
				t.Errorf("n%d has %q, want %q", node, got, want)
			}
		}
	})
	r.ExpectNoLeftovers(t, 1, 2)
}

// serveRegistry starts an empty registry, and lets the nodes use it without TLS.
func serveRegistry(t *testing.T, r *harness.Rig) (address string) {
	url, stop, err := r.Serve(t.Context(), registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	must(t, err)
	t.Cleanup(stop)
	address = strings.TrimPrefix(url, "http://")
	for _, node := range r.Nodes() {
		r.Shell(t, node, fmt.Sprintf(
			`printf '\n%%s\n' '[plugins."io.containerd.grpc.v1.cri".registry.mirrors.%q]' 'endpoint = [%q]' >>/etc/containerd/config.toml
			systemctl restart containerd`, address, url))
	}
	// A kubelet that has lost its runtime starts no pod for a while.
	r.Kubectl(t, "wait", "--for=condition=Ready", "nodes", "--all", "--timeout=4m")
	return address
}

func push(t *testing.T, r *harness.Rig, references ...string) {
	for _, text := range references {
		reference, err := name.ParseReference(text, name.Insecure)
		must(t, err)
		layer, err := random.Layer(64, types.DockerLayer)
		must(t, err)
		image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
			OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		})
		must(t, err)
		image, err = mutate.AppendLayers(image, layer)
		must(t, err)
		must(t, remote.Write(reference, image, remote.WithTransport(&http.Transport{DialContext: r.Dial})))
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
