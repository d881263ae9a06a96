package renewal

import (
	"context"
	"crypto/x509"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// Credential is a certificate with its key, or a kubeconfig that holds both.
type Credential struct {
	// Path and Key are files on the node. A kubeconfig has no Key.
	Path, Key string
	// Old is the certificate that is there now.
	Old *x509.Certificate

	// unrenewable is for a layout that kubeadm would break, such as one file for the certificate and its key.
	unrenewable bool
	slot        string
}

// The flags that name a certificate, each with the one that names its key, and those that name a kubeconfig.
var (
	keyFlags = map[string]string{
		"tls-cert-file":              "tls-private-key-file",
		"kubelet-client-certificate": "kubelet-client-key",
		"etcd-certfile":              "etcd-keyfile",
		"proxy-client-cert-file":     "proxy-client-key-file",
		"cert-file":                  "key-file",
		"peer-cert-file":             "peer-key-file",
		"client-cert-file":           "client-key-file", "peer-client-cert-file": "peer-client-key-file",
	}
	kubeconfigFlags = []string{"kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig"}
)

// Validity is how long a certificate lasts that kubeadm issues with that configuration.
func Validity(config kubeadm.ClusterConfiguration) time.Duration {
	var configured struct {
		Period *metav1.Duration `json:"certificateValidityPeriod"`
	}
	if yaml.Unmarshal([]byte(config.Text), &configured) != nil || configured.Period == nil {
		return 365 * 24 * time.Hour
	}
	return configured.Period.Duration
}

// Read adds to a node's files the certificates that it uses, wherever its flags and kubeconfigs say that they are.
func Read(
	ctx context.Context, on *host.Host, config kubeadm.ClusterConfiguration, manifests staticpod.Manifests,
	files host.Files,
) error {
	// Twice, since a flag may name a kubeconfig that names a certificate.
	asked := map[string]bool{}
	for range 2 {
		var missing []string
		for _, credential := range named(config, manifests, files) {
			if !files.Has(credential.Path) && !asked[credential.Path] &&
				!slices.Contains(stockFiles(config), credential.Path) {
				missing, asked[credential.Path] = append(missing, credential.Path), true
			}
		}
		more, err := on.Read(ctx, 0, missing...)
		if err != nil {
			return err
		}
		maps.Copy(files, more)
	}
	return nil
}

// Survey is Read for a renewal. It also follows links, by which another static pod may mount what is renewed.
func Survey(ctx context.Context, node *cluster.Node, config kubeadm.ClusterConfiguration) (err error) {
	if err := Read(ctx, node.Host, config, node.Manifests, node.Files); err != nil {
		return err
	}
	paths := staticpod.OtherMounts(node.Files, config.Components())
	if len(paths) == 0 {
		return nil
	}
	node.Links, err = node.Host.Resolve(ctx,
		append(paths, Plan{Renew: Credentials(config, node.Manifests, node.Files)}.Paths()...)...)
	return err
}

// stockFiles are kubeadm's own certificates and kubeconfigs, and the kubelet's. Every verb that renews has read them.
func stockFiles(config kubeadm.ClusterConfiguration) []string {
	files := append(config.IssuedFiles(), kubeadm.SuperAdminKubeconfig, kubeadm.KubeletKubeconfig)
	return slices.DeleteFunc(files, func(file string) bool { return path.Ext(file) == ".key" })
}

// Credentials lists the certificates that the node has of kubeadm's, and the others that its components are given.
func Credentials(config kubeadm.ClusterConfiguration, manifests staticpod.Manifests, files host.Files) []Credential {
	var found []Credential
	for _, credential := range named(config, manifests, files) {
		if credential.Old == nil {
			chain, _ := certutil.ParseCertsPEM(files[credential.Path].Data) // the verbs report what they cannot read
			if len(chain) == 0 {
				continue
			}
			credential.Old, credential.unrenewable = chain[0], credential.Key == credential.Path
		}
		if !slices.ContainsFunc(found, func(other Credential) bool { return other.Path == credential.Path }) {
			found = append(found, credential)
		}
	}
	return found
}

// named lists the places of the credentials, with Old set only for a kubeconfig that embeds its certificate.
// What the flags name comes first, since they know best where a certificate's key is.
func named(config kubeadm.ClusterConfiguration, manifests staticpod.Manifests, files host.Files) []Credential {
	var list []Credential
	for _, component := range slices.Sorted(maps.Keys(manifests)) {
		list = append(list, namedByFlags(manifests[component], manifests.Flags(component), files)...)
	}
	for _, file := range stockFiles(config) {
		if base, isCertificate := strings.CutSuffix(file, ".crt"); isCertificate {
			list = append(list, Credential{Path: file, Key: base + ".key"})
		} else {
			list = append(list, inKubeconfig(files, file, func(name string) string { return name }))
		}
	}
	return slices.DeleteFunc(list, func(credential Credential) bool { return credential.Path == "" })
}

func namedByFlags(pod *corev1.Pod, flags kubeadm.Flags, files host.Files) []Credential {
	onNode := func(inside string) string {
		file, _ := staticpod.HostPath(pod, inside)
		return file
	}
	var list []Credential
	for _, flag := range flags {
		if key, _ := flags.Get(keyFlags[flag.Name]); keyFlags[flag.Name] != "" && onNode(key) != "" {
			list = append(list, Credential{Path: onNode(flag.Value), Key: onNode(key)})
		} else if slices.Contains(kubeconfigFlags, flag.Name) {
			list = append(list, inKubeconfig(files, onNode(flag.Value), onNode))
		}
	}
	return list
}

// inKubeconfig returns the credential of a kubeconfig's current user.
// onNode maps an absolute path as its reader sees it.
func inKubeconfig(files host.Files, file string, onNode func(string) string) Credential {
	current, _ := kubeconfig.Read(files[file].Data)
	if !current.HasUser || !current.HasCluster {
		return Credential{Path: file}
	}
	user, cluster := current.User, current.Cluster
	resolve := func(name string) string {
		if path.IsAbs(name) {
			return onNode(name)
		}
		return path.Join(path.Dir(file), name)
	}
	if len(user.ClientCertificateData) == 0 && user.ClientCertificate != "" && user.ClientKey != "" {
		return Credential{Path: resolve(user.ClientCertificate), Key: resolve(user.ClientKey)}
	}
	chain, err := certutil.ParseCertsPEM(user.ClientCertificateData)
	if err != nil {
		return Credential{Path: file}
	}
	// kubeadm embeds the key and the CA, and a kubeconfig that also names a file for one is not valid.
	return Credential{
		Path: file, Old: chain[0], unrenewable: user.ClientKey != "" || cluster.CertificateAuthority != "",
	}
}
