package trial

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/coredns/corefile-migration/migration"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	editCoreDNS = "(kubectl -n kube-system edit configmap coredns)"
	skipCoreDNS = "set dns.disabled in the ClusterConfiguration, so that kubeadm leaves CoreDNS to you"
)

// otherPlugins come with CoreDNS, though its migration library may not know them. An upgrade leaves them as they are.
var otherPlugins = strings.Fields(`acl any auto autopath azure bind bufsize cancel chaos clouddns debug dns64 dnssec
	dnstap erratic etcd file geoip grpc header hosts import k8s_external local metadata minimal multisocket nomad nsid
	on pprof quic rewrite root route53 secondary sign template timeouts tls trace transfer tsig view whoami`)

// Corefile reports a Corefile that cannot be migrated to the target image.
// It finds nothing in a cluster without CoreDNS.
func Corefile(ctx context.Context, client kubernetes.Interface, targetImage string) (check.Findings, error) {
	config, err := retry.Value(ctx, func(ctx context.Context) (*corev1.ConfigMap, error) {
		return client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "coredns", metav1.GetOptions{})
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the Corefile: %w", err)
	}
	deployments, err := retry.Value(ctx, func(ctx context.Context) (*appsv1.DeploymentList, error) {
		return client.AppsV1().Deployments(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	})
	if err != nil {
		return nil, fmt.Errorf("looking for CoreDNS: %w", err)
	}
	corefile, found := config.Data["Corefile"]
	index := slices.IndexFunc(deployments.Items, func(d appsv1.Deployment) bool { return d.Name == "coredns" })
	switch {
	case index < 0:
		return nil, nil
	case !found:
		return check.Corefile.Block("", "ConfigMap kube-system/coredns has no key Corefile",
			"add it "+editCoreDNS+", or "+skipCoreDNS), nil
	}
	containers := deployments.Items[index].Spec.Template.Spec.Containers
	container := containers[max(0,
		slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == "coredns" }))]
	return judgeCorefile(corefile, versionOf(container.Image), versionOf(targetImage)), nil
}

func judgeCorefile(corefile, from, to string) check.Findings {
	known := migration.ValidVersions()
	switch {
	case from == to:
		return nil
	case !slices.Contains(known, to):
		return check.Corefile.Warn("",
			fmt.Sprintf("cpjoin does not know CoreDNS %q, so the Corefile was not checked", to),
			"compare it with that release's notes")
	case !slices.Contains(known, from):
		return check.Corefile.Block("",
			fmt.Sprintf("kubeadm cannot migrate a Corefile from CoreDNS %q, which is not a release that it knows",
				from),
			"give the CoreDNS Deployment an image whose tag is a plain release, or "+skipCoreDNS)
	case migration.ValidUpMigration(from, to) != nil:
		return check.Corefile.Block("",
			fmt.Sprintf("CoreDNS is %s, and kubeadm cannot migrate its Corefile back to %s", from, to), skipCoreDNS)
	}
	notices, err := migration.Unsupported(from, to, corefile)
	if err == nil {
		_, err = migration.Migrate(from, to, corefile, false)
	}
	var findings check.Findings
	if err != nil {
		findings = check.Corefile.Block("",
			fmt.Sprintf("kubeadm cannot migrate the Corefile from CoreDNS %s to %s: %v", from, to, err),
			"correct it "+editCoreDNS)
	}
	for _, notice := range notices {
		what := "the plugin " + notice.Plugin
		if notice.Option != "" {
			what = "the option " + notice.Option + " of " + what
		}
		finding := check.Corefile.Block("",
			fmt.Sprintf("the Corefile has %s, which is not one of CoreDNS %s", what, to),
			fmt.Sprintf("if your image has it, pass --ignore-checks=%s; otherwise take it out %s",
				check.Corefile, editCoreDNS))[0]
		switch {
		case notice.Option != "":
			finding = check.Corefile.Warn("",
				fmt.Sprintf("the Corefile keeps %s, which was not checked against CoreDNS %s", what, to),
				"compare it with that release's notes")[0]
		case slices.Contains(otherPlugins, notice.Plugin):
			continue
		}
		// There is a notice for each release on the way.
		if !slices.Contains(findings, finding) {
			findings = append(findings, finding)
		}
	}
	return findings
}

// versionOf returns an image's tag without the v.
func versionOf(image string) string { return strings.TrimPrefix(kubeadm.TagOf(image), "v") }
