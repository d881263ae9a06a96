package migrate

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/configfile"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const socketField = "containerRuntimeEndpoint"

// kubeletFiles lists the files that hold the socket, in the order of writing: the flag goes last, so that the kubelet
// has its socket at every moment.
var kubeletFiles = []string{kubeadm.KubeletInstanceConfig, kubeadm.KubeletConfig, kubeadm.KubeletFlags}

// kubeletState is a kubelet as it runs.
type kubeletState struct {
	// socket is the one that it really uses.
	socket string
	flags  kubeadm.Flags
	files  host.Files
}

// edit is a text and what it becomes. An absent file is empty.
type edit struct{ name, before, after string }

func (e edit) changes() bool { return e.before != e.after }

// socketChange is what moves one node's CRI socket.
type socketChange struct {
	// files has an edit for each of kubeletFiles, even one that changes nothing.
	files []edit
	// before and after hold the Node's annotations that concern the socket.
	before, after map[string]string
	notes         check.Findings
}

var socketAnnotations = []string{kubeadm.CRISocketMarker, kubeadm.CRISocketAnnotation}

func planSocket(node *corev1.Node, kubelet kubeletState, source socketSource) (socketChange, error) {
	var change socketChange
	if kubelet.socket == "" {
		return change, errors.New("its kubelet does not say which CRI socket it uses")
	}
	if !kubelet.files.Has(kubeadm.KubeletConfig) {
		return change, errors.New("it has no " + kubeadm.KubeletConfig)
	}
	for _, path := range []string{kubeadm.KubeletInstanceConfig, kubeadm.KubeletConfig} {
		before := string(kubelet.files[path].Data)
		after, err := withSocket(before, kubelet.socket)
		if err != nil {
			return change, fmt.Errorf("%s cannot be edited: %w", path, err)
		}
		change.files = append(change.files, edit{path, before, after})
	}
	flags, notes := planFlags(node.Name, kubelet, source)
	change.files, change.notes = append(change.files, flags), notes
	change.planAnnotations(node, kubelet.socket, source)
	return change, nil
}

func withSocket(config, socket string) (string, error) {
	switch {
	case strings.TrimSpace(config) == "":
		return string(kubeadm.InstanceConfig(socket)), nil
	case socketIn([]byte(config)) == socket:
		return config, nil
	}
	return configfile.SetString(config, socket, socketField)
}

// socketIn returns the socket that a kubelet configuration sets, or "".
func socketIn(config []byte) string {
	var fields struct {
		Socket string `json:"containerRuntimeEndpoint"`
	}
	if yaml.Unmarshal(config, &fields) != nil {
		return ""
	}
	return kubeadm.SocketURL(fields.Socket)
}

func (c *socketChange) planAnnotations(node *corev1.Node, socket string, source socketSource) {
	c.before = map[string]string{}
	for _, key := range socketAnnotations {
		if value, set := node.Annotations[key]; set {
			c.before[key] = value
		}
	}
	if source.readsFile() {
		c.after = map[string]string{kubeadm.CRISocketMarker: kubeadm.CRISocketMarkerV1}
		return
	}
	c.after = maps.Clone(c.before)
	annotated, present := c.before[kubeadm.CRISocketAnnotation]
	if source.unknown && !present {
		return
	}
	// The marker would have the webhook remove the annotation.
	delete(c.after, kubeadm.CRISocketMarker)
	problem := "it keeps annotation " + kubeadm.CRISocketAnnotation
	if !sameSocket(annotated, socket) {
		c.after[kubeadm.CRISocketAnnotation] = socket
		problem += ", corrected to the socket that its kubelet uses"
	}
	c.notes = append(c.notes, check.CRISocketKept.Warn(node.Name, problem+": "+source.whyNotFile, source.cure)...)
}

func sameSocket(a, b string) bool {
	canonical := func(socket string) string {
		return strings.Replace(kubeadm.SocketURL(socket), "unix:///var/run/", "unix:///run/", 1)
	}
	return canonical(a) == canonical(b)
}
