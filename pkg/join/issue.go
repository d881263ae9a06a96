package join

import (
	"context"
	_ "embed"
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

//go:embed issue.sh
var issueScript string

// RSA-4096 keys take a while on a small machine.
const issueTimeout = 3 * time.Minute

func (c *candidate) issueCertificates(ctx context.Context) error {
	joinConfig, err := kubeadm.JoinConfig(c.config, c.identity)
	if err != nil {
		return err
	}
	initConfig, err := kubeadm.InitConfig(c.config, c.identity, "")
	if err != nil {
		return err
	}
	encode := base64.StdEncoding.EncodeToString
	_, err = c.host.Run(ctx, host.Script{
		Name: "issue-certificates", Text: issueScript, Args: append([]string{c.config.CertificatesDir}, c.certificateNames()...),
		Stdin: fmt.Appendf(nil, "%s\n%s\n", encode(joinConfig), encode(initConfig)), Timeout: issueTimeout,
	})
	return err
}

// certificateNames are as `kubeadm init phase certs` takes them. There are none if any CA is external.
func (c *candidate) certificateNames() []string {
	var names []string
	for _, authority := range c.config.Authorities() {
		if c.external(authority) {
			return nil
		}
		for _, file := range authority.Issued {
			if name, found := strings.CutSuffix(strings.TrimPrefix(file, c.config.PKI("")+"/"), ".crt"); found {
				names = append(names, strings.ReplaceAll(name, "/", "-"))
			}
		}
	}
	return names
}
