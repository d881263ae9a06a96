package renewal

import (
	"strings"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func TestAReissueKeepsALongLife(t *testing.T) {
	const century, refused = 876000 * time.Hour, "refused"
	for _, c := range []struct {
		api, kubeadm string
		left         time.Duration
		want         string
	}{
		{"v1beta4", "v1.33.4", century, "876001h0m0s"}, {"v1beta3", "v1.31.4", century, "876001h0m0s"},
		{"v1beta3", "v1.30.2", century, refused},
		{"v1beta3", "v1.30.2", 8760*time.Hour + time.Minute, ""}, {"v1beta4", "v1.33.4", time.Hour, ""},
	} {
		config, err := kubeadm.ParseClusterConfiguration(
			"apiVersion: kubeadm.k8s.io/" + c.api + "\nkind: ClusterConfiguration\nkubernetesVersion: v1.31.4\n")
		if err != nil {
			t.Fatal(err)
		}
		config, err = withLifeLeft(config, c.left, c.kubeadm)
		_, got, _ := strings.Cut(config.Text, "certificateValidityPeriod: ")
		got, _, _ = strings.Cut(got, "\n")
		if err != nil {
			got = refused
		}
		if strings.Trim(got, `"`) != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
