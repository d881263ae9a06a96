package check

// Checks that a static pod would start again, and as the same thing.
var (
	OneTimeFlag       = mandatory("one-time-flag")
	StaticPodFiles    = optional("static-pod-files")
	StaticPodManifest = optional("static-pod-manifest")
	StaticPodAddress  = optional("static-pod-address")
	EncryptionKey     = optional("encryption-key")
	EtcdV2Data        = optional("etcd-v2-data")
)
