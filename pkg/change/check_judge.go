package change

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// An API server that has just started denies everyone, and a kubelet remembers that for 30 s.
const denialPatience = 35 * time.Second

var (
	// What kubectl says of a server that is down, which the change may be meant to cure.
	serverIsDown = regexp.MustCompile(`connection refused|was refused|connection reset|\bEOF\b`)
	// What it says of credentials that have expired.
	unauthenticated = regexp.MustCompile(`Unauthorized|must be logged in|provide credentials|expired`)
)

// checkJudge makes the request with which the node will judge its window. Were that to fail for an old reason,
// the node would restart, blame the change, and restart again.
func (c *Change) checkJudge(ctx context.Context) (check.Findings, error) {
	admin, err := c.Node.Host.List(ctx, 0, kubeadm.AdminKubeconfig)
	if err != nil {
		return nil, err
	}
	if findings := check.CannotVerifyWindow(c.Node.Name, c.kubectl(),
		admin.Has(kubeadm.AdminKubeconfig)); len(findings) > 0 {
		return findings, nil
	}
	var refusal *host.ExitError
	err = retry.For(ctx, denialPatience, func(ctx context.Context) error {
		_, err := c.Node.Host.Command(ctx, c.kubectl(), "--kubeconfig", kubeadm.AdminKubeconfig,
			"--request-timeout=10s", "--insecure-skip-tls-verify",
			"--server", "https://"+c.Pods.Endpoint.String(), "get",
			"--raw", "/api/v1/nodes/"+c.Node.Name+"/proxy/healthz")
		if errors.As(err, &refusal) && c.mayCure(refusal.Stderr) {
			return nil
		}
		return err
	})
	if err == nil || refusal == nil || ctx.Err() != nil {
		return nil, err
	}
	return check.CertificateUnread.Block(c.Node.Name,
		"it cannot reach its kubelet through its own API server with "+kubeadm.AdminKubeconfig+
			", and needs that to judge its restart: "+refusal.Stderr,
		"make that file an administrator's again; `kubeadm certs renew admin.conf` there renews it"), nil
}

func (c *Change) mayCure(complaint string) bool {
	return serverIsDown.MatchString(complaint) && c.restarts(apiServer) ||
		unauthenticated.MatchString(complaint) && slices.Contains(c.paths(), kubeadm.AdminKubeconfig)
}
