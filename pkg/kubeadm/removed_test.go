package kubeadm

import "testing"

func TestRemovedNamesMatchWholeWordsOfTheirComponent(t *testing.T) {
	for name, c := range map[string]struct{ got, want bool }{
		"removed flag":          {FlagRemoved("kubelet", "container-runtime"), true},
		"underscores":           {FlagRemoved("kubelet", "network_plugin"), true},
		"longer flag":           {FlagRemoved("kubelet", "container-runtime-endpoint"), false},
		"part of a flag":        {FlagRemoved("kubelet", "runtime"), false},
		"empty flag":            {FlagRemoved("kubelet", ""), false},
		"another component's":   {FlagRemoved("kubelet", "address"), false},
		"etcd's":                {FlagRemoved(Etcd, "enable-v2"), true},
		"recently removed gate": {ComponentGateRemoved("TopologyAwareHints"), true},
		"removed gate":          {ComponentGateRemoved("TTLAfterFinished"), true},
		"current gate":          {ComponentGateRemoved("RotateKubeletServerCertificate"), false},
		"removed plugin":        {AdmissionPluginRemoved("PodSecurityPolicy"), true},
		"its current successor": {AdmissionPluginRemoved("PodSecurity"), false},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
}
