package certs

import (
	"crypto/x509"
	"fmt"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// Result is the details of -o json|yaml.
type Result struct {
	Nodes []*NodeResult `json:"nodes"`
	// Workstation is the user's client certificate, and absent if they have none.
	Workstation *ClientResult `json:"workstation,omitempty"`
	Snapshot    string        `json:"snapshot,omitempty"`
	// Kubeconfig is set once one has been written.
	Kubeconfig *ClientResult `json:"kubeconfig,omitempty"`
}

// NodeResult has a node's certificates as they were last seen.
type NodeResult struct {
	Name string `json:"name"`
	// Status is what a renewal did to the node.
	Status       string        `json:"status,omitempty"`
	Certificates []Certificate `json:"certificates"`
	Served       []Served      `json:"served"`
	// OutageSeconds is how long its API server was away.
	OutageSeconds float64 `json:"outageSeconds,omitempty"`
}

// Certificate is a file on a node. For a kubeconfig, it is the client certificate.
type Certificate struct {
	Path     string    `json:"path"`
	Kind     kind      `json:"kind"`
	Subject  string    `json:"subject"`
	NotAfter time.Time `json:"notAfter"`
	// Stale means that the file is newer than the component that has read it.
	Stale bool `json:"stale,omitempty"`

	parsed *x509.Certificate
}

// Served is what a port presents.
type Served struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	// Path is the file that it should be serving, if that is on the node.
	Path     string    `json:"path,omitempty"`
	NotAfter time.Time `json:"notAfter,omitzero"`
	Differs  bool      `json:"differs,omitempty"`
	Error    string    `json:"error,omitempty"`

	parsed *x509.Certificate
}

// ClientResult is a user's client certificate.
type ClientResult struct {
	Path     string    `json:"path,omitempty"`
	Subject  string    `json:"subject"`
	NotAfter time.Time `json:"notAfter"`
}

func shortName(path string) string { return strings.TrimPrefix(path, kubeadm.KubernetesDir+"/") }

var notes = map[kind]string{
	kindAuthority: "CA", kindExternal: "externally issued", kindRotated: "rotated by the kubelet",
	kindNotRotated: "not rotated", kindSelfSigned: "self-signed",
}

func (r *Result) tables(now time.Time) []operation.Section {
	var sections []operation.Section
	for _, n := range r.Nodes {
		sections = append(sections, operation.Table(n.Name, n.rows(now)))
	}
	own := "it uses no client certificate of its own, but a token or a credential plugin"
	if r.Workstation != nil {
		own = r.Workstation.Subject + "  " + strings.ReplaceAll(expiryColumns(r.Workstation.NotAfter, now), "\t", "  ")
	}
	return append(sections, operation.Section{Title: "Your kubeconfig", Lines: []string{own}})
}

func (n *NodeResult) rows(now time.Time) []string {
	if len(n.Certificates) == 0 {
		return []string{"not seen"}
	}
	rows := []string{"CERTIFICATE\tEXPIRES (UTC)\tLEFT\tNOTE"}
	for _, c := range n.Certificates {
		note := notes[c.Kind]
		if c.Stale {
			note = "NEWER than its running component"
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s", shortName(c.Path), expiryColumns(c.NotAfter, now), note))
	}
	for _, port := range n.Served {
		expiry, note := expiryColumns(port.NotAfter, now), "served"
		switch {
		case port.Error != "":
			expiry, note = "-\t-", "NO ANSWER"
		case port.Differs:
			note = "served, DIFFERS from " + shortName(port.Path)
		case port.Path != "":
			note = "served, from " + shortName(port.Path)
		}
		rows = append(rows, fmt.Sprintf("%s at %s\t%s\t%s", port.Name, port.Address, expiry, note))
	}
	return rows
}

func expiryColumns(end, now time.Time) string {
	left := fmt.Sprintf("%dd", end.Sub(now)/day)
	if now.After(end) {
		left = "EXPIRED"
	}
	return end.UTC().Format("2006-01-02 15:04") + "\t" + left
}
