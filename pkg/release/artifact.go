package release

import (
	"context"
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// build names one binary of one release, for one architecture.
type build struct{ binary, version, architecture string }

func (b build) sitePath() string {
	return path.Join(b.version, "bin/linux", b.architecture, b.binary)
}

// artifact is a build that the source has: either a local file, or a file on a site.
type artifact struct {
	checksum string
	file     *os.File
	site     site
}

func locateOnSite(ctx context.Context, mirror string, b build) (artifact, error) {
	given, err := newSite(mirror)
	if err != nil {
		return artifact{}, err
	}
	text, root, err := given.find(ctx, b.sitePath()+".sha256")
	if errors.Is(err, errNotFound) {
		return artifact{}, fmt.Errorf("%w; check that %s is a release, and that the site has it for %s", err,
			b.version, b.architecture)
	}
	if err != nil {
		return artifact{}, err
	}
	checksum, err := parseChecksum(text, root.below(b.sitePath()+".sha256").String())
	return artifact{checksum: checksum, site: root}, err
}

func locateInDir(dir string, b build) (found artifact, err error) {
	nested := filepath.Join(dir, b.version, "linux", b.architecture)
	name := filepath.Join(nested, b.binary)
	if _, err := os.Stat(nested); errors.Is(err, fs.ErrNotExist) {
		name = filepath.Join(dir, b.binary)
	}
	if info, err := os.Stat(name); errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return found, fmt.Errorf("--binaries has no %s %s for %s: put kubeadm, kubelet and kubectl in %s",
			b.binary, b.version, b.architecture, nested)
	}
	file, err := os.Open(name)
	if err != nil {
		return found, err
	}
	defer func() {
		if err != nil {
			_ = file.Close()
		}
	}()
	if err := checkArchitecture(file, b.architecture); err != nil {
		return found, fmt.Errorf("%s %w: put the linux/%s build in %s", name, err, b.architecture, nested)
	}
	checksum, err := copyAndHash(io.Discard, file)
	if err != nil {
		return found, err
	}
	return artifact{checksum: checksum, file: file}, checkBeside(name, checksum)
}

// checkBeside compares a file's checksum with the one in NAME.sha256, if that exists.
func checkBeside(name, checksum string) error {
	text, err := os.ReadFile(name + ".sha256")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	published, err := parseChecksum(string(text), name+".sha256")
	if err == nil && published != checksum {
		return fmt.Errorf("%s has SHA-256 %s, but %s.sha256 says %s: download both again",
			name, checksum, filepath.Base(name), published)
	}
	return err
}

// parseChecksum reads a bare SHA-256 checksum, or a line of sha256sum's.
func parseChecksum(text, origin string) (string, error) {
	if words := strings.Fields(text); len(words) > 0 {
		if sum, err := hex.DecodeString(words[0]); err == nil && len(sum) == sha256.Size {
			return hex.EncodeToString(sum), nil
		}
	}
	return "", fmt.Errorf("%s does not hold a SHA-256 checksum: replace it with the release's own", origin)
}

func copyAndHash(to io.Writer, from io.Reader) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(io.MultiWriter(to, hash), from)
	return hex.EncodeToString(hash.Sum(nil)), err
}

var architectures = map[elf.Machine]string{
	elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64", elf.EM_ARM: "arm", elf.EM_PPC64: "ppc64le", elf.EM_S390: "s390x",
	elf.EM_386: "386", elf.EM_RISCV: "riscv64",
}

// checkArchitecture fails unless a file is a Linux binary that the node could run, which spares sending one in vain.
func checkArchitecture(file io.ReaderAt, want string) error {
	binary, err := elf.NewFile(file)
	if err != nil {
		return errors.New("is not a whole Linux binary")
	}
	if got, known := architectures[binary.Machine]; known && got != want {
		return fmt.Errorf("is built for %s, and the node's architecture is %s", got, want)
	}
	return nil
}

// download fills a file with an artifact that is on a site.
func (a artifact) download(ctx context.Context, b build, file *os.File) error {
	var checksum string
	err := a.site.get(ctx, b.sitePath(), func(body io.Reader) (err error) {
		if err := file.Truncate(0); err != nil {
			return err
		}
		checksum, err = copyAndHash(io.NewOffsetWriter(file, 0), body)
		return err
	})
	if _, local := errors.AsType[*fs.PathError](err); local {
		return fmt.Errorf("%w; make room on this machine, or set TMPDIR to another directory", err)
	}
	if err == nil && checksum != a.checksum {
		return fmt.Errorf(
			"%s has SHA-256 %s, but its published checksum is %s: repair the site's copy, or use another --mirror",
			a.site.below(b.sitePath()), checksum, a.checksum)
	}
	return err
}
