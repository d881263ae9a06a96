package join

import (
	"context"
	_ "embed"
	"encoding/base64"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

//go:embed issue.sh
var issueScript string

// RSA-4096 keys take a while on a small machine.
const issueTimeout = 3 * time.Minute

var memberCertificates = []string{"etcd-server", "etcd-peer"}

// kubeconfigPhase is the phase of `kubeadm join` that makes all three kubeconfigs.
const kubeconfigPhase = "kubeconfig"

// issueSteps returns the steps that issue the node's certificates.
// They come in two parts where they can: a learner needs only etcd's, and the rest are made while it catches up.
func (c *candidate) issueSteps() (first operation.Step, rest []operation.Step) {
	all, kinds := c.certificateNames(), "certificates"
	if !c.kubeconfigsCanWait() {
		all, kinds = append(all, kubeconfigPhase), "certificates and kubeconfigs"
	}
	step := func(which string, what []string) operation.Step {
		return operation.Step{
			Node:        c.Name,
			Description: "issue its " + which + " with kubeadm",
			Do:          func(ctx context.Context) error { return c.issue(ctx, what) },
		}
	}
	others := slices.DeleteFunc(slices.Clone(all), func(name string) bool {
		return slices.Contains(memberCertificates, name)
	})
	if len(others) == len(all) {
		return step(kinds, all), nil
	}
	return step("etcd certificates", memberCertificates), []operation.Step{step("other "+kinds, others)}
}

// kubeconfigsCanWait reports that they are made while the API server starts, which needs none.
// Their keys take over a second.
// If the node has one already, kubeadm might refuse it, and must get the chance before the member votes.
func (c *candidate) kubeconfigsCanWait() bool {
	return !slices.ContainsFunc(c.config().IssuedFiles(), func(name string) bool {
		return path.Ext(name) == ".conf" && c.Files.Has(name)
	})
}

func (c *candidate) issue(ctx context.Context, what []string) error {
	joinConfig, err := kubeadm.JoinConfig(c.config(), c.identity)
	if err != nil {
		return err
	}
	initConfig, err := kubeadm.InitConfig(c.config(), c.identity, "")
	if err != nil {
		return err
	}
	encode := base64.StdEncoding.EncodeToString
	return c.guards.files.Run(ctx, host.Script{
		Name: "issue-certificates", Text: issueScript, Args: append([]string{c.config().CertificatesDir}, what...),
		Stdin: fmt.Appendf(nil, "%s\n%s\n", encode(joinConfig), encode(initConfig)), Timeout: issueTimeout,
	})
}

// certificateNames are as `kubeadm init phase certs` takes them.
// If any CA is external, join's phase stands for them all.
func (c *candidate) certificateNames() []string {
	var names []string
	for _, authority := range c.config().Authorities() {
		if c.job.external(authority) {
			return []string{"certs"}
		}
		for _, file := range authority.Issued {
			if name, found := strings.CutSuffix(strings.TrimPrefix(file, c.config().PKI("")+"/"), ".crt"); found {
				names = append(names, strings.ReplaceAll(name, "/", "-"))
			}
		}
	}
	return names
}
