package kubeadm

import (
	"encoding/json"
	"net/netip"
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// WorkerJoin is how a machine joins as a worker.
type WorkerJoin struct {
	// APIVersion is that of the cluster's configuration.
	APIVersion      string
	Endpoint, Token string
	// Pins are the hashes of the CAs to trust.
	Pins []string
	Name string
	// Address and CRISocket are the machine's node IP and runtime socket, and are left to it if unset.
	Address   netip.Addr
	CRISocket string
}

type workerDocument struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Discovery  struct {
		BootstrapToken tokenDiscovery `json:"bootstrapToken"`
	} `json:"discovery"`
	NodeRegistration struct {
		nodeRegistration
		// KubeletExtraArgs holds the kubelet's flags: a map in v1beta3, and a list later.
		KubeletExtraArgs any `json:"kubeletExtraArgs"`
	} `json:"nodeRegistration"`
}

type tokenDiscovery struct {
	APIServerEndpoint string   `json:"apiServerEndpoint"`
	Token             string   `json:"token"`
	CACertHashes      []string `json:"caCertHashes"`
}

// Line is one line for a POSIX shell. It ends with kubeadm's own arguments, so that more can be added.
func (w WorkerJoin) Line() (string, error) {
	if w.Address.IsValid() {
		return w.lineWithConfig()
	}
	line := "kubeadm join " + ShellWord(w.Endpoint) + " --token " + ShellWord(w.Token)
	for _, pin := range w.Pins {
		line += " --discovery-token-ca-cert-hash " + ShellWord(pin)
	}
	line += " --node-name " + ShellWord(w.Name)
	if w.CRISocket != "" {
		line += " --cri-socket " + ShellWord(w.CRISocket)
	}
	return line, nil
}

// lineWithConfig returns a line that pipes a JoinConfiguration to kubeadm, since no flag of kubeadm's sets a worker's
// address.
func (w WorkerJoin) lineWithConfig() (string, error) {
	document := workerDocument{APIVersion: w.APIVersion, Kind: "JoinConfiguration"}
	document.Discovery.BootstrapToken = tokenDiscovery{
		APIServerEndpoint: w.Endpoint, Token: w.Token, CACertHashes: w.Pins,
	}
	document.NodeRegistration.nodeRegistration = nodeRegistration{Name: w.Name, CRISocket: w.CRISocket}
	document.NodeRegistration.KubeletExtraArgs = []Arg{{Name: "node-ip", Value: w.Address.String()}}
	if w.APIVersion == V1beta3 {
		document.NodeRegistration.KubeletExtraArgs = map[string]string{"node-ip": w.Address.String()}
	}
	text, err := json.Marshal(document)
	return "printf %s " + ShellWord(string(text)) + " | kubeadm join --config /dev/stdin", err
}

// ShellWord quotes a text as one word for a POSIX shell, unless it needs no quotes.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
