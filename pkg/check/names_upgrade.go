package check

// Checks of an upgrade's own plan.
var (
	EtcdVersion       = optional("etcd-version")
	EtcdTwoMembers    = optional("etcd-two-members")
	HandEdits         = mandatory("hand-edits")
	NodeSkipped       = mandatory("node-skipped")
	ConfigOutdated    = mandatory("config-outdated")
	ConfigChange      = mandatory("config-change")
	EncryptionDropped = optional("encryption-dropped")
	Binaries          = mandatory("binaries")
)
