package check

// Checks of a control plane as it stands.
var (
	MirrorPodMissing  = optional("mirror-pod-missing")
	ManifestMissing   = optional("manifest-missing")
	AnnotationMissing = optional("annotation-missing")
	AnnotationWrong   = optional("annotation-wrong")
	ComponentNotReady = optional("component-not-ready")
	NodeSilent        = optional("node-silent")
)
