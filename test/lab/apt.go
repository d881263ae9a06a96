//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

const (
	// AptSources is the file in which UseApt lists the repository.
	AptSources = "/etc/apt/sources.list.d/kubernetes.list"
	aptKeyring = "/etc/apt/keyrings/kubernetes-apt-keyring.gpg"
)

// AptRepository is a site like pkgs.k8s.io: for each minor, a signed flat repository of kubeadm, kubelet and kubectl.
type AptRepository struct {
	// URL is the site's root, on the workstation.
	URL string
	// Stop ends the server.
	Stop func()

	publicKey string
}

// ServeApt serves packages of those versions, such as "1.34.3". It needs dpkg-deb and gpg on this machine.
func (c *Cluster) ServeApt(ctx context.Context, versions ...string) (*AptRepository, error) {
	if !onPath("dpkg-deb") || !onPath("gpg") || !onPath("gpg-agent") {
		return nil, errors.New(
			"the lab's apt repository needs dpkg-deb, gpg and gpg-agent: install Debian's dpkg, gpg and gpg-agent")
	}
	mux, indexes := http.NewServeMux(), map[string]string{}
	for _, release := range versions {
		dir, err := aptPackages(ctx, release)
		if err != nil {
			return nil, err
		}
		index, err := os.ReadFile(filepath.Join(dir, "Packages"))
		if err != nil {
			return nil, err
		}
		indexes[aptPath(release)] += string(index)
		archives, err := os.ReadDir(filepath.Join(dir, runtime.GOARCH))
		if err != nil {
			return nil, err
		}
		for _, archive := range archives {
			mux.Handle("GET "+aptPath(release)+runtime.GOARCH+"/"+archive.Name(),
				http.StripPrefix(aptPath(release), http.FileServer(http.Dir(dir))))
		}
	}
	key, err := serveSigned(ctx, mux, indexes)
	if err != nil {
		return nil, err
	}
	url, stop, err := c.Serve(ctx, mux)
	return &AptRepository{URL: url, Stop: stop, publicKey: key}, err
}

func aptPath(release string) string {
	return fmt.Sprintf("/core:/stable:/v1.%d/deb/", minor(release))
}

// Source returns the line of sources.list that Kubernetes' instructions give for a release's minor.
func (r *AptRepository) Source(release string) string {
	return fmt.Sprintf("deb [signed-by=%s] %s%s /", aptKeyring, r.URL, aptPath(release))
}

// serveSigned adds each repository's index, signed by a key that is then thrown away, and returns its public half.
func serveSigned(ctx context.Context, mux *http.ServeMux, indexes map[string]string) (string, error) {
	home, err := os.MkdirTemp("", "lab-gpg-")
	if err != nil {
		return "", err
	}
	defer func() {
		// If this fails, the agent still ends when its home goes.
		_ = run(context.WithoutCancel(ctx), "gpgconf", "--homedir", home, "--kill", "gpg-agent")
		_ = os.RemoveAll(home)
	}()
	gpg := func(stdin string, args ...string) (string, error) {
		cmd := command(ctx, append([]string{"gpg", "--homedir", home, "--batch", "--passphrase="}, args...)...)
		cmd.Stdin = strings.NewReader(stdin)
		return output(cmd)
	}
	if _, err := gpg("", "--quick-generate-key", "cpjoin lab", "ed25519", "sign", "never"); err != nil {
		return "", err
	}
	for path, index := range indexes {
		signed, err := gpg(releaseFile(index, time.Now().UTC().Format(time.RFC1123)), "--clearsign")
		if err != nil {
			return "", err
		}
		for name, text := range map[string]string{"InRelease": signed, "Packages": index} {
			mux.HandleFunc("GET "+path+name, func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, text)
			})
		}
	}
	return gpg("", "--export")
}

// UseApt leaves the node as Kubernetes' instructions would: kubeadm, the kubelet and kubectl belong to held packages
// of the cluster's version, which the repository must serve. That becomes the node's only one. Nothing is restarted.
func (n *Node) UseApt(ctx context.Context, repository *AptRepository) error {
	const script = `rm -f /etc/apt/sources.list
printf '%s\n' "$1" >"$2"
apt-get update --error-on=any
DEBIAN_FRONTEND=noninteractive apt-get install --yes -o Dpkg::Options::=--force-unsafe-io "kubeadm=$3" "kubelet=$3" "kubectl=$3"
apt-mark hold kubeadm kubelet kubectl
apt-get clean
systemctl daemon-reload`
	if err := n.WriteFile(ctx, aptKeyring, []byte(repository.publicKey), 0o644); err != nil {
		return err
	}
	release := n.cluster.Version()
	_, err := outputAs(n.Name+": installing packages",
		n.Command(ctx, "sh", "-ec", script, "sh", repository.Source(release), AptSources, release+PackageRevision))
	return err
}
