package certs

import (
	"context"
	"slices"
	"time"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// Check reads the chosen nodes' certificates and the workstation's, and reports those that end within the notice.
func Check(
	ctx context.Context, session *operation.Session, options Options, notice time.Duration,
) (*operation.Proposal, error) {
	j, err := newJob(ctx, session, options)
	if err != nil {
		return nil, err
	}
	return j.Propose(ctx, survey.Verb{
		Reviews: []survey.Phase{j.chooseNodes, func(ctx context.Context) error { return j.check(ctx, notice) }},
		Describe: func(proposal *operation.Proposal) {
			proposal.Details, proposal.Summary = &j.result, j.result.tables(j.now)
		},
	})
}

func (j *job) check(ctx context.Context, notice time.Duration) error {
	for _, n := range filter.Where(j.chosenNodes(), (*node).RunsWindows) {
		n.chosen = false
		j.Report(check.NodeSkipped.Warn(n.Name, "it runs Windows, where no helper pod can run, so it is skipped",
			"look at its kubelet's certificates on the node"))
	}
	if err := j.inspect(ctx, j.chosenNodes(), j.read); err != nil {
		return err
	}
	j.Report(expiringOwn(j.options.Workstation.certificate, j.now, notice))
	for _, n := range j.chosenNodes() {
		j.result.Nodes = append(j.result.Nodes, &n.result)
		j.Report(expiring(n.Name, n.result.Certificates, j.now, notice),
			expiringAuthorities(n.result.Certificates, j.now, notice),
			notInUse(n.result, j.now), servedOnly(n.result, j.now, notice), unservedNames(n.result, j.State.Config))
		for _, problem := range n.unread {
			j.Report(check.CertificateUnread.Block(n.Name, problem,
				"look at the file, and at `kubeadm certs check-expiration` on the node"))
		}
	}
	// A renewal reports a damaged entry.
	if entries, _ := operation.EntriesOf[journalEntry](j.Session.Journal, verb); len(entries.Left) > 0 {
		j.Report(check.InterruptedOperation.Warn("", "a renewal is under way, or was interrupted",
			"let it end, or run `kubectl cpjoin certs renew` again"))
	}
	return nil
}

// Incomplete reports that a check's findings mean that something could not be seen.
func Incomplete(findings check.Findings) bool {
	answers := []check.Name{
		check.CertificatesExpire, check.AuthorityExpires, check.CertificateNotInUse, check.CertificateNames,
	}
	return slices.ContainsFunc(findings, func(finding check.Finding) bool {
		return finding.Severity == check.Blocking && !slices.Contains(answers, finding.Check)
	})
}
