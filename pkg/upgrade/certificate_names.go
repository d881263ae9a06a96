package upgrade

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/renewal"
)

// reissue is a serving certificate that gains configured names.
type reissue struct {
	renewal.Reissue
	gains []string
	// files are the new certificate and its key. A diff has none.
	files []host.File
}

// designReissues finds the serving certificates that lack a configured name, and has kubeadm issue new ones.
func (n *node) designReissues(ctx context.Context) error {
	v := n.job.lastStep()
	if !n.RunsAPIServer() {
		return nil
	}
	for _, serving := range renewal.ServingCertificates(v.config) {
		port, serves := serving.PortOf(n.Manifests)
		old, err := cluster.CertificateIn(n.Files, port.Path)
		// The rehearsal reports a certificate that cannot be read.
		if !serves || err != nil || old == nil {
			continue
		}
		r := reissue{gains: serving.Lacking(v.config, old), Reissue: renewal.Reissue{
			Serving: serving, Old: old, Config: v.config, Kubeadm: n.binary("kubeadm", v.version),
			KubeadmVersion: v.version,
		}}
		if len(r.gains) == 0 || !n.canReissue(r, port) {
			continue
		}
		if !n.job.onlyLooks && !n.job.onlyDelivers {
			certificate, key, err := r.Issue(ctx, n.Host, n.identity)
			if err != nil {
				return err
			}
			r.files = []host.File{key, certificate}
		}
		n.reissues = append(n.reissues, r)
	}
	return nil
}

// canReissue reports a certificate that is not kubeadm's to issue. That blocks only a run which adds the name.
func (n *node) canReissue(r reissue, port renewal.Port) bool {
	obstacle := r.Obstacle()
	signer, signerKey := r.Signer(r.Config)
	switch ca, _ := cluster.CertificateIn(n.Files, signer); {
	case port.Path != r.Path(r.Config):
		obstacle = errors.New("it is not kubeadm's file")
	case !n.Files.Has(signerKey):
		obstacle = errors.New("the node lacks " + signerKey)
	case ca == nil || !bytes.Equal(r.Old.RawIssuer, ca.RawSubject):
		obstacle = errors.New("another CA than kubeadm's has signed it")
	}
	if obstacle == nil {
		return true
	}
	report := check.CertificateNames.Warn
	if stored := r.Configured(n.job.State.Config); slices.ContainsFunc(r.gains, func(name string) bool {
		return !slices.Contains(stored, name)
	}) {
		report = check.CertificateNames.Block
	}
	n.job.Report(report(n.Name,
		fmt.Sprintf("%s lacks %s from %s, and cannot be issued again: %v", port.Path, strings.Join(r.gains, ", "),
			r.Field, obstacle),
		"have your CA issue it for "+strings.Join(append(renewal.NamesIn(r.Old), r.gains...), ", ")+
			", and put it in place"))
	return false
}

// adoptReissues restarts nothing for the API server's certificate, since it watches that file. etcd's are swapped in a
// window: it reads the two files for each connection, and no timer may put a running member's files back.
func (u *nodeUpgrade) adoptReissues() {
	for _, r := range u.reissues {
		for _, file := range r.files {
			u.after[file.Path], u.guarded = file, append(u.guarded, file.Path)
		}
		if r.Component == kubeadm.Etcd {
			u.restart(kubeadm.Etcd)
		}
	}
}

// reissuedFiles are those that a renewal must start from, so that it keeps the new names.
func (n *node) reissuedFiles() (files []host.File) {
	for _, r := range n.reissues {
		files = append(files, r.files...)
	}
	return files
}

func (u *nodeUpgrade) awaitNames(ctx context.Context) error {
	if u.to != u.job.lastStep() {
		return nil
	}
	return await.Each(ctx, 0, u.reissues, func(r reissue, ctx context.Context) error {
		return r.AwaitServed(ctx, u.Host, u.next)
	})
}

func (j *job) namesSummary() []operation.Section {
	section := operation.Section{Title: "Certificates"}
	for _, n := range j.nodes {
		for _, r := range n.reissues {
			section.Addf("%s: %s gains %s", n.Name, r.Path(r.Config), strings.Join(r.gains, ", "))
		}
	}
	if len(section.Lines) == 0 {
		return nil
	}
	return []operation.Section{section}
}
