package rehearse

import (
	"context"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const (
	kubeletRoot      = "/var/lib/kubelet"
	kubeletCertDir   = kubeletRoot + "/pki"
	rotatedClient    = "/kubelet-client-current.pem"
	rotatedServer    = "/kubelet-server-current.pem"
	cpuCheckpoint    = "/cpu_manager_state"
	memoryCheckpoint = "/memory_manager_state"
	onlineCPUs       = "/sys/devices/system/cpu/online"
	memoryInfo       = "/proc/meminfo"
)

// usualKubeletFiles come with the unit, so that a node laid out by kubeadm needs no further exec.
var usualKubeletFiles = []string{
	kubeadm.KubeletConfig, kubeadm.KubeletKubeconfig, kubeletCertDir + rotatedClient,
	kubeletRoot + cpuCheckpoint, kubeletRoot + memoryCheckpoint, onlineCPUs, memoryInfo,
}

// kubeletDisk reads each of a node's files once.
type kubeletDisk struct {
	on    *host.Host
	mutex await.Mutex
	asked []string
	files host.Files
}

func newKubeletDisk(on *host.Host, facts map[string]string) *kubeletDisk {
	disk := &kubeletDisk{on: on, asked: slices.Clone(usualKubeletFiles), files: host.Files{}}
	for _, name := range usualKubeletFiles {
		if text, exists := facts[name]; exists {
			disk.files[name] = host.NewFile(name, []byte(text), 0)
		}
	}
	return disk
}

// read returns the regular files at and below the paths, as they will be once written has been.
// It may return others too.
func (d *kubeletDisk) read(ctx context.Context, written map[string][]byte, paths ...string) (host.Files, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	paths = slices.DeleteFunc(slices.Clone(paths), func(name string) bool {
		return name == "" || slices.Contains(d.asked, name)
	})
	const dropInDepth = 8
	read, err := d.on.Read(ctx, dropInDepth, paths...)
	if err != nil {
		return nil, err
	}
	d.asked = append(d.asked, paths...)
	for name, file := range read {
		if file.Kind == host.Regular {
			d.files[name] = file
		}
	}
	files := host.Files{}
	for name, file := range d.files {
		files[name] = file
	}
	for name, data := range written {
		files[name] = host.NewFile(name, data, 0)
	}
	return files, nil
}
