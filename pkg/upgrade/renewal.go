package upgrade

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/renewal"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// designRenewal decides which certificates the node upgrade renews, and whether kubeadm may be left to do it.
func (u *nodeUpgrade) designRenewal() {
	u.renewal = renewal.Design(renewal.Node{
		Config: u.to.config, Manifests: u.Manifests, Files: u.Files, HasKey: u.Files.Has,
		Now: time.Now().Add(u.Machine.ClockAheadMax),
	})
	u.job.Report(u.renewal.Notice(u.Name))
	if u.job.options.ByKubeadm && !u.renewal.IsKubeadms() {
		u.renewsBeyondKubeadm = len(u.renewal.Renew) > 0
		return
	}
	u.renews = true
}

// readers are the other static pods that mount a renewed file, or one of the user's.
func (u *nodeUpgrade) readers() []*corev1.Pod {
	return append(staticpod.Readers(u.Files, u.Links, u.to.config.Components(), u.renewal.Paths()), u.fileReaders...)
}

func (u *nodeUpgrade) checkBinding(ctx context.Context) (err error) {
	if !u.windowRenews() {
		return nil
	}
	u.needsBinding, err = u.renewal.NeedsKubeletBinding(ctx, u.Host, u.binary("kubeadm", u.to.version))
	if !u.needsBinding {
		return err
	}
	return u.job.Note(renewal.CheckRightToBind(ctx, u.job.Session))
}
