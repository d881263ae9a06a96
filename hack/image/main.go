// Command image builds the webhook's multi-architecture OCI image, with no container daemon.
// Run it from the repository's root, or through `make image`.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

const program = "github.com/cpjoin/cpjoin/webhook"

type options struct {
	image, architectures, output string
	push                         bool
}

func main() {
	var o options
	flag.StringVar(&o.image, "image", "localhost/cpjoin-webhook:dev", "the image's name, as REGISTRY/REPOSITORY:TAG")
	flag.StringVar(&o.architectures, "arch", "amd64,arm64", "Linux architectures, as GOARCH values with commas between")
	flag.StringVar(&o.output, "output", "dist/cpjoin-webhook.tar", "where to write the archive for `ctr images import`")
	flag.BoolVar(&o.push, "push", false, "also push the image, with the credentials of docker login or podman login")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := o.run(ctx, compile)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func (o options) run(
	ctx context.Context, compile func(ctx context.Context, arch, version string) ([]byte, error),
) error {
	tag, err := parseTag(o.image)
	if err != nil {
		return err
	}
	var binaries []binary
	for arch := range strings.SplitSeq(o.architectures, ",") {
		content, err := compile(ctx, arch, tag.TagStr())
		if err != nil {
			return fmt.Errorf("compiling for linux/%s: %w", arch, err)
		}
		binaries = append(binaries, binary{arch: arch, content: content})
	}
	index, err := buildIndex(binaries, tag.TagStr())
	if err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	if err := writeArchive(o.output, o.image, index); err != nil {
		return fmt.Errorf("writing %s: %w", o.output, err)
	}
	fmt.Printf("Wrote %s@%s to %s\n", o.image, digest, o.output)
	if !o.push {
		return nil
	}
	if err := remote.WriteIndex(tag, index, remote.WithContext(ctx),
		remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("pushing %s: %w", o.image, err)
	}
	fmt.Printf("Pushed %s@%s\n", o.image, digest)
	return nil
}

// parseTag wants the whole name. A short one would be pushed to Docker Hub, and would not be the
// name under which the kubelet looks for an imported image.
func parseTag(image string) (name.Tag, error) {
	tag, err := name.NewTag(image, name.StrictValidation)
	if err != nil {
		return name.Tag{}, fmt.Errorf(
			"%q is not a whole image name, such as registry.example.com/cpjoin-webhook:v1: %w", image, err)
	}
	return tag, nil
}

func compile(ctx context.Context, arch, version string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "cpjoin-image-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "webhook")
	build := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w -X main.version="+version, "-o", path, program)
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	build.Stdout, build.Stderr = os.Stderr, os.Stderr
	if err := build.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}
