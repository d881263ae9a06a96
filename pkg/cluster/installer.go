package cluster

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

// The installers that run kubeadm from a description of the cluster which they keep outside it.
const (
	Kubespray = "Kubespray"
	KubeOne   = "KubeOne"
	KubeKey   = "KubeKey"
	Sealos    = "sealos"
)

const (
	kubeOneLabel     = "v1.kubeone.io/operating-system"
	kubesprayPKI     = "/etc/kubernetes/ssl"
	kubesprayNginx   = "k8s-app=kube-nginx"
	kubeKeyEtcdCerts = "/etc/ssl/etcd/ssl/node-"
)

// installerHosts are the installers' default names for the API servers.
var installerHosts = map[string]string{
	"lb-apiserver.kubernetes.local": Kubespray,
	"lb.kubesphere.local":           KubeKey,
	"apiserver.cluster.local":       Sealos,
	"10.103.97.2":                   Sealos,
}

// Installer names the installer that manages the cluster, and the mark that shows it. Both are empty if none does.
// A setting that admins also make by hand, such as kube-proxy's server, is no mark.
func (s *State) Installer() (name, mark string) {
	for _, node := range slices.Sorted(maps.Keys(s.Nodes)) {
		if s.Nodes[node].HasLabel(kubeOneLabel) {
			return KubeOne, "node " + node + " has the label " + kubeOneLabel
		}
	}
	names := s.Config.APIServer.CertSANs
	endpoint, _ := s.Config.Endpoint()
	for _, host := range append([]string{endpoint}, names...) {
		if name := installerHosts[host]; name != "" {
			return name, "kubeadm-config calls the API servers " + host
		}
	}
	switch external := s.Config.Etcd.External; {
	case s.KubesprayBalancer != "":
		return Kubespray, "it has the static pod " + s.KubesprayBalancer
	case s.Config.CertificatesDir == kubesprayPKI && slices.Contains(names, "localhost"):
		return Kubespray, "its certificates are in " + kubesprayPKI + ", and name localhost"
	// Kubespray names these files alike, but has another certificatesDir.
	case external != nil && strings.HasPrefix(external.CertFile, kubeKeyEtcdCerts) &&
		s.Config.CertificatesDir != kubesprayPKI:
		return KubeKey, "its API servers use " + external.CertFile
	}
	return "", ""
}

// readBalancer asks for one pod, however many workers there are. Who may not list pods has the other marks.
func (s *State) readBalancer(ctx context.Context, client kubernetes.Interface) error {
	list, err := retry.Value(ctx, func(ctx context.Context) (*corev1.PodList, error) {
		return client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{
			LabelSelector: kubesprayNginx, Limit: 1,
		})
	})
	if apierrors.IsForbidden(err) {
		return nil
	} else if err != nil {
		return err
	}
	if len(list.Items) > 0 && list.Items[0].Annotations[corev1.MirrorPodAnnotationKey] != "" {
		s.KubesprayBalancer = list.Items[0].Name
	}
	return nil
}
