package defrag

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	statusUnchanged    = "unchanged"
	statusPlanned      = "planned"
	statusDefragmented = "defragmented"

	healthPatience = 2 * time.Minute
)

// Result is the details of -o json|yaml.
type Result struct {
	Members  []*MemberResult `json:"members"`
	Snapshot string          `json:"snapshot,omitempty"`
}

// MemberResult has the size of a member's file, before and after.
type MemberResult struct {
	Name        string `json:"name"`
	Status      string `json:"status"`
	BytesBefore int64  `json:"bytesBefore"`
	BytesInUse  int64  `json:"bytesInUse"`
	BytesAfter  int64  `json:"bytesAfter,omitempty"`
}

func resultOf(m etcd.Member) *MemberResult {
	return &MemberResult{Name: m.String(), Status: statusUnchanged, BytesBefore: m.DBSize, BytesInUse: m.DBSizeInUse}
}

func (j *job) plan() operation.Plan {
	var steps []operation.Step
	if j.options.SnapshotPath != "" && len(j.members) > 0 {
		steps = append(steps, j.SnapshotStep(j.client, j.options.SnapshotPath, &j.result.Snapshot))
	}
	for _, m := range j.members {
		step := func(description string, do func(context.Context, *member) error) operation.Step {
			made := operation.Step{Description: description, Do: func(ctx context.Context) error { return do(ctx, m) }}
			if made.Description = "member " + m.String() + ": " + description; m.node != nil {
				made.Node, made.Description = m.node.Name, description
			}
			return made
		}
		if m.window == nil {
			steps = append(steps, step("defragment its database", j.defragmentInUse))
			steps[len(steps)-1].Commit = true
		} else {
			steps = append(steps, step("move etcd's leadership away, if it leads", j.yield))
			steps = append(steps, m.window.Steps(
				"stop kube-apiserver and the kubelet, defragment its database, and start them again", "keep that")...)
		}
		steps = append(steps, step("see that every member is healthy, and that its file has shrunk", j.measure))
	}
	return operation.Plan{operation.InOrder(steps...)}
}

func (j *job) yield(ctx context.Context, m *member) error {
	return j.client.YieldLeadership(ctx, m.PeerURLs[0])
}

func (j *job) awaitHealthy(ctx context.Context) (status etcd.Status, err error) {
	err = retry.For(ctx, healthPatience, func(ctx context.Context) (err error) {
		status, err = j.client.Status(ctx)
		return cmp.Or(err, status.Healthy())
	})
	return status, err
}

func (j *job) defragmentInUse(ctx context.Context, m *member) error {
	if _, err := j.awaitHealthy(ctx); err != nil {
		return err
	}
	return j.client.Defragment(ctx, m.Member)
}

func (j *job) measure(ctx context.Context, m *member) error {
	status, err := j.awaitHealthy(ctx)
	if err != nil {
		return err
	}
	now, _ := status.ByPeerURL(m.PeerURLs[0])
	// A busy cluster may have filled the free pages meanwhile.
	if now.DBSize >= m.DBSize && gains(now) {
		return fmt.Errorf("it still has %s, of which %s are in use; etcd's log says why", check.Megabytes(now.DBSize),
			check.Megabytes(now.DBSizeInUse))
	}
	m.result.Status, m.result.BytesAfter = statusDefragmented, now.DBSize
	return nil
}

func (j *job) describe(proposal *operation.Proposal) {
	proposal.Details = &j.result
	if len(j.result.Members) == 0 {
		return
	}
	rows := []string{"NAME\tDATABASE\tIN USE\tSTATUS"}
	for _, m := range j.result.Members {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s", m.Name, check.Megabytes(m.BytesBefore),
			check.Megabytes(m.BytesInUse), m.Status))
	}
	proposal.Summary = []operation.Section{operation.Table("Members", rows)}
	proposal.Change = fmt.Sprintf("defragment %d of %d etcd members, one at a time",
		len(j.members), len(j.result.Members))
	proposal.Conclusion = func() (lines []string) {
		for _, m := range j.result.Members {
			if m.Status == statusDefragmented {
				lines = append(lines, fmt.Sprintf("%s: from %s to %s, %s won", m.Name, check.Megabytes(m.BytesBefore),
					check.Megabytes(m.BytesAfter), check.Megabytes(max(m.BytesBefore-m.BytesAfter, 0))))
			}
		}
		if len(j.members) == 0 && !j.Blocked() {
			lines = append(lines, "No member has space to win.")
		}
		return append(lines, operation.SnapshotNotice(j.result.Snapshot)...)
	}
}
