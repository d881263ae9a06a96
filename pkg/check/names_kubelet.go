package check

// KubeletStart finds a kubelet that runs, but would not come back from a restart.
var KubeletStart = optional("kubelet-start")
