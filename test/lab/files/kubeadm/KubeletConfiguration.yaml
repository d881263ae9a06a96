apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: {{if .CgroupV2}}systemd{{else}}cgroupfs{{end}}
{{- if and (not .CgroupV2) (ge .Minor 31)}}
failCgroupV1: false
{{- end}}
# The swap, the disk and the OOM killer are the whole machine's, and an image that is collected cannot be pulled again.
failSwapOn: false
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%, imagefs.available: 0%, nodefs.inodesFree: 0%}
