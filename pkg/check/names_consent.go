package check

// Checks that an upgrade replaces nothing of the admin's unasked, and does what it was asked to.
var (
	EditedImage         = optional("edited-image")
	ConfigOmits         = optional("config-omits")
	KubeletConfigUnused = optional("kubelet-config-unused")
)
