package controlplane

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func TestRenderingCarriesTheHealthTimeout(t *testing.T) {
	for api, want := range map[string]string{
		"v1beta4": "controlPlaneComponentHealthCheck: 15m0s",
		"v1beta3": "{name: etcd, startupProbe: {failureThreshold: 90}}",
	} {
		config, err := kubeadm.ParseClusterConfiguration(
			"{apiVersion: kubeadm.k8s.io/" + api + ", kubernetesVersion: v1.31.4}")
		if err != nil {
			t.Fatal(err)
		}
		input, err := Rendering{Config: config, HealthTimeout: 15 * time.Minute}.input()
		var text []byte
		for word := range strings.FieldsSeq(string(input)) {
			text, _ = base64.StdEncoding.AppendDecode(text, []byte(word)) // the last word is not encoded
		}
		if err != nil || !strings.Contains(string(text), want) {
			t.Errorf("%s: got %s, %v", api, text, err)
		}
	}
}
