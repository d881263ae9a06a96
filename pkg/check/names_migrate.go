package check

// Checks of a live migration.
var (
	ConfigMigration     = mandatory("config-migration")
	ConfigKeptOld       = mandatory("config-kept-old")
	KubeletFiles        = mandatory("kubelet-files")
	CRISocketOverridden = mandatory("cri-socket-overridden")
	CRISocketKept       = mandatory("cri-socket-kept")
	EndpointAnnotation  = mandatory("endpoint-annotation")
	RestartOutage       = mandatory("restart-outage")
)
