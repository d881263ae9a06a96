//go:build linux

package lab

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
)

// nodePrograms are what a machine needs installed to be a node.
var nodePrograms = []string{"kubeadm", "kubelet", "kubectl"}

// ServeMirror serves those versions, such as "1.34.3", as dl.k8s.io does.
// The URL works on the workstation and the nodes.
func (c *Cluster) ServeMirror(ctx context.Context, versions ...string) (url string, stop func(), err error) {
	mirror, err := Mirror(ctx, versions...)
	if err != nil {
		return "", nil, err
	}
	return c.Serve(ctx, mirror)
}

// Mirror is the handler behind ServeMirror, for tests that want to watch or spoil it.
func Mirror(ctx context.Context, versions ...string) (http.Handler, error) {
	mux, newest := http.NewServeMux(), map[int]string{}
	serveText := func(path, text string) {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) })
	}
	for _, release := range versions {
		dir, err := Binaries(ctx, release)
		if err != nil {
			return nil, err
		}
		for _, program := range nodePrograms {
			file, path := filepath.Join(dir, program),
				fmt.Sprintf("/release/v%s/bin/linux/%s/%s", release, runtime.GOARCH, program)
			checksum, err := fileChecksum(file)
			if err != nil {
				return nil, err
			}
			serveText(path+".sha256", checksum)
			mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, file) })
		}
		if known := newest[minor(release)]; known == "" ||
			version.MustParse(known).LessThan(version.MustParse(release)) {
			newest[minor(release)] = release
		}
	}
	for number, release := range newest {
		serveText(fmt.Sprintf("/release/stable-1.%d.txt", number), "v"+release)
	}
	return mux, nil
}

// Serve serves HTTP on a free port of the workstation until stop is called.
func (c *Cluster) Serve(ctx context.Context, handler http.Handler) (url string, stop func(), err error) {
	listener, err := c.Listen(ctx, "tcp", netip.AddrPortFrom(c.Workstation(), 0).String())
	if err != nil {
		return "", nil, err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // returns when stopped
	return "http://" + listener.Addr().String(), func() { _ = server.Close() }, nil
}

func fileChecksum(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}
