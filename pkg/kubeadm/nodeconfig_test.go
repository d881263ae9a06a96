package kubeadm

import (
	"strings"
	"testing"
	"time"
)

func TestInitConfigCarriesTheHealthTimeout(t *testing.T) {
	for api, want := range map[string]string{"v1beta4": "controlPlaneComponentHealthCheck: 15m0s", "v1beta3": "timeoutForControlPlane: 15m0s"} {
		config, err := ParseClusterConfiguration("{apiVersion: kubeadm.k8s.io/" + api + ", kubernetesVersion: v1.31.4}")
		if err != nil {
			t.Fatal(err)
		}
		if text, err := InitConfig(config, NodeIdentity{HealthTimeout: 15 * time.Minute}, ""); err != nil || !strings.Contains(string(text), want) {
			t.Errorf("%s: got %s, %v", api, text, err)
		}
	}
}
