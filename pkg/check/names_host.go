package check

// Checks of a node's room for pods, and of its package manager.
var (
	NodeFull         = mandatory("node-full")
	PackageDowngrade = optional("package-downgrade")
)
