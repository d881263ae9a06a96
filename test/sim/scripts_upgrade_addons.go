package sim

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func init() {
	scripts["render-add-ons"] = renderAddOns
	for _, verb := range []string{"get", "create", "replace"} {
		scripts["add-ons-"+verb] = askAsAdmin
	}
}

const dnsName = "coredns"

// addOnDefaults has as much of an add-on as an upgrade changes. version is kubeadm's own.
func addOnDefaults(name, version string, config kubeadm.ClusterConfiguration) []runtime.Object {
	labels := map[string]string{"k8s-app": name}
	selector, template := &metav1.LabelSelector{MatchLabels: labels}, corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels},
	}
	if name == proxyName {
		template.Spec.Containers = []corev1.Container{
			{Name: name, Image: config.ImageRepository + "/kube-proxy:" + config.KubernetesVersion},
		}
		return []runtime.Object{&appsv1.DaemonSet{
			TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"},
			ObjectMeta: named(metav1.NamespaceSystem, name),
			Spec:       appsv1.DaemonSetSpec{Selector: selector, Template: template},
		}}
	}
	template.Spec.Containers = []corev1.Container{
		{Name: name, Image: config.ImageRepository + "/coredns/coredns:" + dnsTags[version]},
	}
	return []runtime.Object{
		&appsv1.Deployment{
			TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
			ObjectMeta: named(metav1.NamespaceSystem, name),
			Spec:       appsv1.DeploymentSpec{Replicas: new(int32(2)), Selector: selector, Template: template},
		},
		&corev1.ConfigMap{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
			ObjectMeta: named(metav1.NamespaceSystem, name),
			Data:       map[string]string{"Corefile": ".:53 {\n    errors\n    forward . /etc/resolv.conf\n}\n"},
		},
	}
}

// renderAddOns is pkg/upgrade/addons_render.sh.
func renderAddOns(p *process) error {
	first, rest, _ := strings.Cut(string(p.stdin), "\n")
	if rest != "end\n" {
		return p.unmodelled("patches of add-ons")
	}
	version, config := p.binaryVersion(p.args[0]), must(base64.StdEncoding.DecodeString(strings.Fields(first)[1]))
	for _, name := range p.args[3:] {
		p.stdout.Write(renderings.get([4]string{version, name, string(config)}, func() []byte {
			var text []byte
			for _, object := range addOnDefaults(name, version, readSetup(config).config) {
				text = append(append(text, "---\n"...), must(yaml.Marshal(object))...)
			}
			return fmt.Appendln(nil, name, encoded(text))
		}))
	}
	return p.notFound(p.args[0])
}

// askAsAdmin is pkg/upgrade/addons_api.sh.
func askAsAdmin(p *process) error {
	if err := p.notFound(p.args[0]); err != nil {
		return err
	}
	if p.cluster.apiServerAt(serverIn(p.read(p.args[1]))) == nil {
		return errors.New("the connection to the server was refused")
	}
	method := map[string]string{"get": http.MethodGet, "create": http.MethodPost, "replace": http.MethodPut}[p.args[2]]
	for _, path := range p.args[3:] {
		request := must(http.NewRequest(method, path, bytes.NewReader(p.stdin)))
		response := must(p.cluster.API.Transport(nil).RoundTrip(request)) //nolint:bodyclose // It is in memory.
		body := must(io.ReadAll(response.Body))
		switch {
		case method == http.MethodGet && response.StatusCode == http.StatusNotFound:
		case response.StatusCode >= http.StatusMultipleChoices:
			return fmt.Errorf("error from server (%s): %s",
				strings.ReplaceAll(http.StatusText(response.StatusCode), " ", ""), body)
		case method == http.MethodGet:
			p.stdout.Write(body)
		}
	}
	return nil
}
