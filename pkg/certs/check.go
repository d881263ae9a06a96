package certs

import (
	"context"
	"slices"
	"time"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// Check reads the chosen nodes' certificates and the workstation's, and reports those that end within the notice.
func Check(ctx context.Context, session *operation.Session, options Options, notice time.Duration) (*operation.Proposal, error) {
	j := newJob(session, options)
	if err := j.observe(ctx); err != nil {
		return nil, err
	}
	for _, n := range where(j.chosenNodes(), func(n *node) bool { return n.Status.NodeInfo.OperatingSystem == "windows" }) {
		n.chosen = false
		j.report(check.NodeSkipped.Warn(n.Name, "it runs Windows, which cpjoin cannot enter, so it is skipped", "look at its kubelet's certificates on the node"))
	}
	if err := j.survey(ctx, j.chosenNodes(), j.read); err != nil {
		return nil, err
	}
	j.report(expiringOwn(options.Workstation.certificate, j.now, notice))
	for _, n := range j.chosenNodes() {
		j.result.Nodes = append(j.result.Nodes, &n.result)
		j.report(expiring(n.Name, n.result.Certificates, j.now, notice), expiringAuthorities(n.result.Certificates, j.now, notice),
			notInUse(n.result, j.now), servedOnly(n.result, j.now, notice))
		for _, problem := range n.unread {
			j.report(check.CertificateUnread.Block(n.Name, problem, "look at the file, and at `kubeadm certs check-expiration` on the node"))
		}
	}
	if entries, _ := operation.Unfinished[journalEntry](session.Journal, verb); len(entries) > 0 { // a renewal reports a damaged entry
		j.report(check.InterruptedOperation.Warn("", "a renewal is under way, or was interrupted", "let it end, or run `kubectl cpjoin certs renew` again"))
	}
	proposal := j.proposal()
	proposal.Summary = j.result.tables(j.now)
	return proposal, nil
}

// Incomplete reports that a check's findings mean that something could not be seen.
func Incomplete(findings check.Findings) bool {
	answers := []check.Name{check.CertificatesExpire, check.AuthorityExpires, check.CertificateNotInUse}
	return slices.ContainsFunc(findings, func(finding check.Finding) bool {
		return finding.Severity == check.Blocking && !slices.Contains(answers, finding.Check)
	})
}
