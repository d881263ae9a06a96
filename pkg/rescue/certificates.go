//go:build linux

package rescue

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/renewal"
)

const (
	nodeUser    = "system:node:"
	kubeletPair = "/var/lib/kubelet/pki/kubelet-client-current.pem"
)

// isKubeletPair reports the one file in which a kubelet keeps its certificate and key. kubeadm does not renew that.
func isKubeletPair(credential renewal.Credential) bool {
	return credential.Key == credential.Path && strings.HasPrefix(credential.Old.Subject.CommonName, nodeUser)
}

func (r *Run) renewalSteps(f *facts, w *work) (steps []operation.Step) {
	const dir = staging + "/renewed"
	if sources := f.renewal.Sources(dir); len(sources) > 0 {
		for _, path := range f.renewal.Paths() {
			w.Place = append(w.Place, transfer{From: sources[path], To: path})
		}
		steps = append(steps, operation.Step{
			Description: "have kubeadm renew copies of the certificates",
			Do:          func(ctx context.Context) error { return r.renewCopies(ctx, f, dir) },
		})
	}
	return append(steps, kubeletPairSteps(f, w)...)
}

func kubeletPairSteps(f *facts, w *work) (steps []operation.Step) {
	if index := slices.IndexFunc(f.expired, isKubeletPair); index >= 0 && f.files.Has(f.config.PKI("ca.key")) {
		path := f.expired[index].Path
		w.Place = append(w.Place, staged(path))
		steps = append(steps, operation.Step{
			Description: "issue a certificate for the kubelet",
			Do:          func(context.Context) error { return stageKubeletPair(f.config, f.node, path) },
		})
	}
	return steps
}

func (r *Run) kubeadmVersion(ctx context.Context) (string, error) {
	output, err := r.host.Command(ctx, "kubeadm", "version", "-o", "short")
	if err != nil {
		return "", fmt.Errorf("kubeadm is needed on this machine: %w", err)
	}
	return strings.TrimSpace(string(output)), nil
}

// renewCopies gives kubeadm only what a renewal needs: the names come from the old certificates.
func (r *Run) renewCopies(ctx context.Context, f *facts, dir string) error {
	version, err := r.kubeadmVersion(ctx)
	if err != nil {
		return err
	}
	release, err := kubeadm.ReleaseOf(version)
	if err != nil {
		return err
	}
	text, _ := yaml.Marshal(map[string]string{ // plain data
		"apiVersion": release.ConfigAPI, "kind": "ClusterConfiguration", "kubernetesVersion": version,
		"certificatesDir": f.config.CertificatesDir,
	})
	config, err := kubeadm.ParseClusterConfiguration(string(text))
	if err := errors.Join(err, os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	err = f.renewal.Stage(ctx, renewal.Staging{
		Host: r.host, Kubeadm: "kubeadm", Dir: dir, Config: config,
		// kubeadm wants a socket, and does not use it.
		Identity: kubeadm.NodeIdentity{Name: f.node, Endpoint: f.endpoint(), CRISocket: "unix:///unused"},
	})
	for _, source := range f.renewal.Sources(dir) {
		if err == nil {
			err = flush(source)
		}
	}
	return err
}

// stageKubeletPair issues what the kubelet would have been given. From then on it rotates that itself.
func stageKubeletPair(config kubeadm.ClusterConfiguration, node, path string) error {
	authority, err := tls.LoadX509KeyPair(config.PKI("ca.crt"), config.PKI("ca.key"))
	if err != nil {
		return fmt.Errorf("reading the CA: %w", err)
	}
	pair, err := issueForKubelet(authority.Leaf, authority.PrivateKey, node, time.Now())
	if err != nil {
		return err
	}
	return stage(path, pair)
}

func issueForKubelet(ca *x509.Certificate, caKey crypto.PrivateKey, node string, now time.Time) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	signed, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:   pkix.Name{CommonName: nodeUser + node, Organization: []string{"system:nodes"}},
		NotBefore: now.Add(-5 * time.Minute), NotAfter: now.AddDate(1, 0, 0), BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, ca, key.Public(), caKey)
	certificate, unencoded := certutil.EncodeCertificates(&x509.Certificate{Raw: signed})
	private, unmarshalled := keyutil.MarshalPrivateKeyToPEM(key)
	return append(certificate, private...), errors.Join(err, unencoded, unmarshalled)
}

// linkKubeletPair makes the link that a kubelet turns when it rotates. It refuses a plain file there.
func linkKubeletPair() error {
	if exists(kubeletPair) {
		return nil
	}
	dir := filepath.Dir(kubeletPair)
	return errors.Join(os.MkdirAll(dir, 0o755),
		os.Symlink(filepath.Join(dir, "kubelet-client-rescue.pem"), kubeletPair))
}
