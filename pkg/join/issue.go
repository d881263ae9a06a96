package join

import (
	"context"
	_ "embed"
	"encoding/base64"
	"fmt"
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

// issueSteps come in two parts where they can: a learner needs only etcd's certificates, and the
// rest are made while it catches up.
func (c *candidate) issueSteps() (first operation.Step, rest []operation.Step) {
	step := func(description string, what []string) operation.Step {
		return operation.Step{Node: c.name, Description: description, Do: func(ctx context.Context) error { return c.issue(ctx, what) }}
	}
	all := append(c.certificateNames(), "kubeconfig")
	others := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(memberCertificates, name) })
	if len(others) == len(all) {
		return step("issue its certificates and kubeconfigs with kubeadm", all), nil
	}
	return step("issue its etcd certificates with kubeadm", memberCertificates),
		[]operation.Step{step("issue its other certificates and kubeconfigs with kubeadm", others)}
}

func (c *candidate) issue(ctx context.Context, what []string) error {
	joinConfig, err := kubeadm.JoinConfig(c.config, c.identity)
	if err != nil {
		return err
	}
	initConfig, err := kubeadm.InitConfig(c.config, c.identity, "")
	if err != nil {
		return err
	}
	encode := base64.StdEncoding.EncodeToString
	return c.guards.files.Run(ctx, host.Script{
		Name: "issue-certificates", Text: issueScript, Args: append([]string{c.config.CertificatesDir}, what...),
		Stdin: fmt.Appendf(nil, "%s\n%s\n", encode(joinConfig), encode(initConfig)), Timeout: issueTimeout,
	})
}

// certificateNames are as `kubeadm init phase certs` takes them. If any CA is external, join's phase stands for them all.
func (c *candidate) certificateNames() []string {
	var names []string
	for _, authority := range c.config.Authorities() {
		if c.external(authority) {
			return []string{"certs"}
		}
		for _, file := range authority.Issued {
			if name, found := strings.CutSuffix(strings.TrimPrefix(file, c.config.PKI("")+"/"), ".crt"); found {
				names = append(names, strings.ReplaceAll(name, "/", "-"))
			}
		}
	}
	return names
}
