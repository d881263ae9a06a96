package upgrade

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	kubeproxyv1alpha1 "k8s.io/kube-proxy/config/v1alpha1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

const kubeletKind, proxyKind = "KubeletConfiguration", "KubeProxyConfiguration"

// Documents is the text of a cluster's three configurations. One that it does without is empty.
type Documents struct {
	Cluster string `json:"clusterConfiguration"`
	Kubelet string `json:"kubeletConfiguration"`
	Proxy   string `json:"kubeProxyConfiguration,omitempty"`
}

// componentConfig is a kind of document other than kubeadm's own.
type componentConfig struct {
	apiVersion string
	object     func() runtime.Object
}

var componentConfigs = map[string]componentConfig{
	kubeletKind: {
		kubeletv1beta1.SchemeGroupVersion.String(),
		func() runtime.Object { return &kubeletv1beta1.KubeletConfiguration{} },
	},
	proxyKind: {
		kubeproxyv1alpha1.SchemeGroupVersion.String(),
		func() runtime.Object { return &kubeproxyv1alpha1.KubeProxyConfiguration{} },
	},
}

// unknownFields decodes a document as its component would. kubeadm and the components pass over a misspelt field.
func unknownFields(kind, text string) (unknown []string, err error) {
	object, wanted := componentConfigs[kind].object(), componentConfigs[kind].apiVersion
	asJSON, err := yaml.YAMLToJSONStrict([]byte(text))
	if err != nil {
		return nil, err
	}
	problems, err := kjson.UnmarshalStrict(asJSON, object)
	if found := object.GetObjectKind().GroupVersionKind().GroupVersion().String(); err == nil && found != wanted {
		return nil, fmt.Errorf("its apiVersion must be %s", wanted)
	}
	for _, problem := range problems {
		unknown = append(unknown, problem.Error())
	}
	return unknown, err
}

// checkComponentConfig judges a document that is to replace a stored one.
func checkComponentConfig(source, kind, stored, next string) check.Findings {
	unknown, err := unknownFields(kind, next)
	// A field that the stored document has too may be one that later releases have dropped.
	known, _ := unknownFields(kind, stored)
	unknown = filter.Where(unknown, func(field string) bool { return !slices.Contains(known, field) })
	if len(unknown) > 0 {
		err = errors.New(strings.Join(unknown, ", "))
	}
	if err != nil {
		return check.ConfigChange.Block("", fmt.Sprintf("the %s in %s is not valid: %v", kind, source, err),
			"correct it; `kubectl cpjoin config view` prints the stored one")
	}
	findings := checkOmitted(source, kind+".", stored, next)
	var before, after struct {
		ClusterDomain string `json:"clusterDomain"`
		CgroupDriver  string `json:"cgroupDriver"`
		StaticPodPath string `json:"staticPodPath"`
	}
	_, _ = yaml.Unmarshal([]byte(stored), &before), yaml.Unmarshal([]byte(next), &after) // they have been decoded
	for field, values := range map[string][2]string{
		"clusterDomain": {before.ClusterDomain, after.ClusterDomain},
		"cgroupDriver":  {before.CgroupDriver, after.CgroupDriver},
		"staticPodPath": {before.StaticPodPath, after.StaticPodPath},
	} {
		// kubeadm fills in one that is left out.
		if values[0] != "" && values[1] != "" && values[0] != values[1] {
			findings = append(findings, notInPlace(source, kind+"."+field)...)
		}
	}
	return findings
}

// wanted returns the document that replaces a stored one, or "" if the run leaves that as it is.
func wanted(stored, given string) string {
	if given == "" || staticpod.SameSettings([]byte(stored), []byte(given)) {
		return ""
	}
	return given
}
