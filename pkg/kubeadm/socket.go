package kubeadm

import (
	"fmt"
	"strings"
)

// InstanceConfig is the content of KubeletInstanceConfig for a CRI socket.
func InstanceConfig(socket string) []byte {
	return fmt.Appendf(nil, "containerRuntimeEndpoint: %q\n", socket)
}

// SocketURL spells a CRI socket that may be a bare path as kubeadm does.
func SocketURL(socket string) string {
	if strings.HasPrefix(socket, "/") {
		return "unix://" + socket
	}
	return socket
}
