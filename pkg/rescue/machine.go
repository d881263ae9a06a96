//go:build linux

package rescue

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/snapshot"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// RSA-4096 keys take a while on a small machine.
const kubeadmTimeout = 10 * time.Minute

// newMachine is how this machine becomes a control-plane node, from what --with-pki has saved.
type newMachine struct {
	pki      snapshot.PKI
	config   kubeadm.ClusterConfiguration
	node     string
	endpoint netip.AddrPort
	// files has the saved files, with the manifests fitted to this machine.
	files     host.Files
	manifests staticpod.Manifests
	// hasKubelet means that it is a worker already, which keeps its kubelet's settings.
	hasKubelet bool
	findings   check.Findings
}

func (m *newMachine) authority() snapshot.Fingerprints {
	return snapshot.FingerprintsOf(m.pki.Files[m.config.PKI("ca.crt")].Data)
}

func (r *Run) designMachine(ctx context.Context, f *facts, path string) (m *newMachine, err error) {
	m = &newMachine{node: f.node, hasKubelet: exists(kubeadm.KubeletConfig)}
	refuse := func(problem, cure string) (*newMachine, error) {
		m.findings = check.BeyondRescue.Block("", problem, cure)
		return m, nil
	}
	if m.pki, err = snapshot.ReadPKI(path); err == nil {
		m.config, err = kubeadm.ParseClusterConfiguration(m.pki.ClusterConfiguration)
	}
	if err != nil {
		return refuse(fmt.Sprintf("this machine has no control plane, and the keys in %s cannot be read: %v", path,
			err),
			"put the file that `etcd snapshot --with-pki` saved beside the snapshot, or name it with --pki")
	}
	version, err := r.kubeadmVersion(ctx)
	address := r.options.Address
	if !address.IsValid() {
		found, _ := utilnet.ChooseHostInterface()
		address, _ = netip.AddrFromSlice(found)
	}
	m.endpoint = netip.AddrPortFrom(address.Unmap(), m.pki.Endpoint.Port())
	own := snapshot.FingerprintsOf(f.files[kubeadm.KubernetesDir+"/pki/ca.crt"].Data)
	switch {
	case !m.config.StackedEtcd():
		return refuse("the cluster's etcd is external", "restore the snapshot there, with etcdutl")
	case slices.ContainsFunc(m.config.SharedFiles(), func(name string) bool { return !m.pki.Files.Has(name) }):
		return refuse(path+" lacks a CA's key, as with an external CA",
			"restore on a machine that has its certificates")
	case len(own) > 0 && !own.Meet(m.authority()):
		return refuse("this machine belongs to another cluster", "use another, or first run `kubeadm reset` on it")
	case err != nil || kubeadm.MinorOf(version) != kubeadm.MinorOf(m.config.KubernetesVersion):
		return refuse(fmt.Sprintf("the cluster is at %s, and this machine's kubeadm is %q", m.config.KubernetesVersion,
			version), "install kubeadm and the kubelet of that version")
	case !isOwnAddress(m.endpoint.Addr().String()) || m.endpoint.Addr().Is4() != m.pki.Endpoint.Addr().Is4():
		return refuse("this machine's address, of the family of "+m.pki.Endpoint.Addr().String()+", is not known",
			"give one of its own with --apiserver-advertise-address")
	}
	m.files = fitted(m.pki, m.node, m.endpoint.Addr())
	if m.manifests, err = staticpod.ParseManifests(m.files, m.config.Components()); err != nil {
		return refuse(path+" is incomplete: "+err.Error(), "use another")
	}
	return m, nil
}

var (
	nameFlag           = regexp.MustCompile(`(--name=)[^\s"']+`)
	initialClusterFlag = regexp.MustCompile(`(--initial-cluster=)[^\s"']+`)
)

// fitted gives the saved manifests this machine's address and name. All else in them stays, hand edits too.
func fitted(pki snapshot.PKI, node string, address netip.Addr) host.Files {
	files := host.Files{}
	for path, file := range pki.Files {
		text := string(file.Data)
		if staticpod.Within(path, kubeadm.ManifestsDir) {
			text = staticpod.ReplaceAddress(text, pki.Endpoint.Addr(), address)
		}
		if pod, err := staticpod.ParsePod([]byte(text)); err == nil && path == kubeadm.ManifestPath(kubeadm.Etcd) {
			text = nameFlag.ReplaceAllString(text, "${1}"+node)
			text = initialClusterFlag.ReplaceAllString(text,
				"${1}"+node+"="+staticpod.Manifests{kubeadm.Etcd: pod}.EtcdPeerURL())
		}
		file.Data = []byte(text)
		files[path] = file
	}
	return files
}

// machineSteps install all but the manifests, which go in with the data. Until then the machine still looks new, so an
// interrupted run takes these steps again.
func (r *Run) machineSteps(m *newMachine, w *work) []operation.Step {
	var others []host.File
	for _, file := range m.files.Below("/") {
		if staticpod.Within(file.Path, kubeadm.ManifestsDir) {
			w.Place = append(w.Place, staged(file.Path))
		} else {
			others = append(others, file)
		}
	}
	w.Place = append(w.Place, staged(kubeadm.KubeletKubeconfig), staged(kubeletPair))
	return []operation.Step{
		{
			Description: "install the CAs, the keys, and the files that the control plane reads", Commit: true,
			Do: func(ctx context.Context) error { return r.replace(ctx, w.Dir, others) },
		},
		{
			Description: "have kubeadm issue this machine's certificates, and configure its kubelet",
			Do:          func(ctx context.Context) error { return r.runKubeadm(ctx, m) },
		},
	}
}

const kubeadmPhases = `
set -e
umask 022
config=$(mktemp /run/cpjoin-rescue.XXXXXX)
trap 'rm -f "$config"' EXIT
cat >"$config"
for phase; do kubeadm init phase $phase --config "$config" >/dev/null; done
systemctl enable --quiet kubelet`

func (r *Run) runKubeadm(ctx context.Context, m *newMachine) error {
	config, err := kubeadm.InitConfig(m.config, kubeadm.NodeIdentity{Name: m.node, Endpoint: m.endpoint}, "")
	if err != nil {
		return err
	}
	phases := []string{"certs all", "kubeconfig admin", "kubeconfig controller-manager", "kubeconfig scheduler"}
	if !m.hasKubelet {
		phases = append(phases, "kubelet-start")
		config = fmt.Appendf(config, "---\n%s\n", strings.TrimPrefix(m.pki.KubeletConfiguration, "---\n"))
	}
	_, err = r.host.Run(ctx,
		host.Script{Name: "kubeadm", Text: kubeadmPhases, Args: phases, Stdin: config, Timeout: kubeadmTimeout})
	if err != nil {
		return err
	}
	kubelet, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"default-cluster": {
			Server: "https://" + m.endpoint.String(), CertificateAuthorityData: m.files[m.config.PKI("ca.crt")].Data,
		}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"default-auth": {ClientCertificate: kubeletPair,
			ClientKey: kubeletPair}},
		Contexts: map[string]*clientcmdapi.Context{"default-context": {Cluster: "default-cluster",
			AuthInfo: "default-auth"}},
		CurrentContext: "default-context",
	})
	err = errors.Join(err, stage(kubeadm.KubeletKubeconfig, kubelet), stageKubeletPair(m.config, m.node, kubeletPair),
		linkKubeletPair(), os.MkdirAll(kubeadm.ManifestsDir, 0o755))
	for _, file := range m.files.Below(kubeadm.ManifestsDir) {
		err = errors.Join(err, stage(file.Path, file.Data))
	}
	return err
}
