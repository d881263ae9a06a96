package change

import (
	"testing"

	"github.com/cpjoin/cpjoin/pkg/cluster"
)

func TestKubeletHealthURL(t *testing.T) {
	for settings, want := range map[cluster.KubeletSettings]string{
		{HealthzBindAddress: "0.0.0.0", HealthzPort: 1}: "http://127.0.0.1:1/healthz",
		{HealthzBindAddress: "fd00::1", HealthzPort: 2}: "http://[fd00::1]:2/healthz",
		{HealthzBindAddress: "127.0.0.1"}:               "",
	} {
		if url, serves := kubeletHealthURL(settings); serves != (want != "") || serves && url != want {
			t.Errorf("%+v: %s, %t", settings, url, serves)
		}
	}
}
