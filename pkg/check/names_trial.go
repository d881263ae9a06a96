package check

// Checks that ask the target release's own programs.
var (
	RejectedFlags    = optional("rejected-flags")
	EtcdTrial        = mandatory("etcd-trial")
	KubeadmPreflight = optional("kubeadm-preflight")
	Corefile         = optional("corefile")
)
