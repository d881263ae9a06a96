package kubeadm

// TakesEmptyKubeletFlags reports whether this kubeadm can upgrade a node whose KubeletFlags holds no flag.
func (r Release) TakesEmptyKubeletFlags() bool { return r.reached(36) }
