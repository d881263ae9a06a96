package kubeadm

// ImageTags are the tags that one release's kubeadm has built in. Other patch releases may have others.
type ImageTags struct {
	Version          string
	Etcd, DNS, Pause string
}

var imageTags = map[uint]ImageTags{
	30: {Version: "v1.30.3", Etcd: "3.5.12-0", DNS: "v1.11.1"},
	31: {Version: "v1.31.4", Etcd: "3.5.15-0", DNS: "v1.11.3"},
	32: {Version: "v1.32.3", Etcd: "3.5.16-0", DNS: "v1.11.3"},
	33: {Version: "v1.33.4", Etcd: "3.5.21-0", DNS: "v1.12.0"},
	34: {Version: "v1.34.3", Etcd: "3.6.5-0", DNS: "v1.12.1"},
	35: {Version: "v1.35.4", Etcd: "3.6.6-0", DNS: "v1.13.1"},
	36: {Version: "v1.36.3", Etcd: "3.6.8-0", DNS: "v1.14.2"},
	37: {Version: "v1.37.2", Etcd: "3.7.0-0", DNS: "v1.14.6"},
}

// KnownImageTags returns the tags of the one patch release of this minor that cpjoin knows.
func (r Release) KnownImageTags() ImageTags {
	tags := imageTags[r.Minor]
	tags.Pause = r.PauseTag
	return tags
}
