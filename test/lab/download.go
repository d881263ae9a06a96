//go:build linux

package lab

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"
)

const releaseSite = "https://dl.k8s.io"

var errChecksum = errors.New("the download does not match its published SHA-256")

// downloadRelease fetches the official release binaries into dir.
func downloadRelease(ctx context.Context, site, version, dir string) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, program := range kubernetesPrograms {
		url := fmt.Sprintf("%s/release/v%s/bin/linux/%s/%s", site, version, runtime.GOARCH, program)
		group.Go(func() error { return downloadVerified(ctx, url, filepath.Join(dir, program)) })
	}
	return group.Wait()
}

func downloadVerified(ctx context.Context, url, path string) (err error) {
	var published strings.Builder
	if err := download(ctx, url+".sha256", &published); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, file.Close())
		if err != nil {
			_ = os.Remove(path)
		}
	}()
	hash := sha256.New()
	if err := download(ctx, url, io.MultiWriter(file, hash)); err != nil {
		return err
	}
	if want := strings.Fields(published.String()); len(want) == 0 || want[0] != hex.EncodeToString(hash.Sum(nil)) {
		return fmt.Errorf("%s: %w", url, errChecksum)
	}
	return nil
}

func download(ctx context.Context, url string, to io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	if _, err := io.Copy(to, response.Body); err != nil {
		return fmt.Errorf("%s: %w", url, err)
	}
	return nil
}
