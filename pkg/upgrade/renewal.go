package upgrade

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/renewal"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// designRenewal decides which certificates the move renews, and whether kubeadm may be left to do it.
func (m *move) designRenewal() {
	m.renewal = renewal.Design(renewal.Node{
		Config: m.hop.config, Manifests: m.Manifests, Files: m.Files, HasKey: m.Files.Has,
		Now: time.Now().Add(m.Machine.ClockAheadMax),
	})
	m.job.Report(m.renewal.Notice(m.Name))
	if m.job.options.ByKubeadm && !m.renewal.IsKubeadms() {
		m.renewsBeyondKubeadm = len(m.renewal.Renew) > 0
		return
	}
	m.renews = true
}

// readers are the other static pods that mount a renewed file.
func (m *move) readers() []*corev1.Pod {
	return staticpod.Readers(m.Files, m.Links, m.hop.config.Components(), m.renewal.Paths())
}

func (m *move) checkBinding(ctx context.Context) (err error) {
	if !m.windowRenews() {
		return nil
	}
	m.needsBinding, err = m.renewal.NeedsKubeletBinding(ctx, m.Host, m.program("kubeadm", m.hop.version))
	if !m.needsBinding {
		return err
	}
	return m.job.Note(renewal.CheckRightToBind(ctx, m.job.Session))
}
