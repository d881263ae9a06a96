apiVersion: v2
name: cpjoin-webhook
description: An admission webhook that keeps kubeadm's endpoint and CRI-socket annotations right
type: application
version: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [kubeadm, admission, control-plane]
