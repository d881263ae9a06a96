// Package lab runs a real kubeadm cluster on one Linux machine, for cpjoin's tests and demo.
//
// Each node is a container with its own network that runs systemd, containerd, the kubelet and kubeadm.
// A machine holds one lab at a time, and it needs root. See docs/lab.md.
package lab
