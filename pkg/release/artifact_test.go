package release

import (
	"debug/elf"
	"encoding/binary"
	"strings"
	"testing"
)

// binaryFor is the least that passes for a Linux binary.
func binaryFor(t *testing.T, machine elf.Machine, body string) string {
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT)}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01") // 64 bits, little-endian, version 1
	data, err := binary.Append(nil, binary.LittleEndian, header)
	must(t, err)
	return string(data) + body
}

func TestLocateInADirectory(t *testing.T) {
	const nested = "v1.34.3/linux/arm64/"
	arm, otherArm, intel := binaryFor(t, elf.EM_AARCH64, "a"), binaryFor(t, elf.EM_AARCH64, "b"),
		binaryFor(t, elf.EM_X86_64, "")
	for name, test := range map[string]struct {
		files     map[string]string
		complaint string
	}{
		"directly": {files: map[string]string{"kubelet": arm}},
		"by version and architecture": {
			files: map[string]string{
				nested + "kubelet": arm, "v1.34.3/linux/amd64/kubelet": intel, "kubelet": otherArm,
			},
		},
		"with its checksum beside it": {files: map[string]string{"kubelet": arm, "kubelet.sha256": checksumOf(arm)}},
		"with sha256sum's line": {
			files: map[string]string{
				"kubelet": arm, "kubelet.sha256": strings.ToUpper(checksumOf(arm)) + "  kubelet\r\n",
			},
		},
		"a wrong checksum": {
			map[string]string{"kubelet": otherArm, "kubelet.sha256": checksumOf(arm)}, "download both again",
		},
		"a cut checksum": {
			map[string]string{"kubelet": arm, "kubelet.sha256": checksumOf(arm)[:40]}, "does not hold a SHA-256",
		},
		"an empty checksum": {
			map[string]string{"kubelet": arm, "kubelet.sha256": ""}, "does not hold a SHA-256",
		},
		"another architecture": {
			map[string]string{"kubelet": intel}, "is built for amd64, and the node's architecture is arm64",
		},
		"an error page": {
			map[string]string{"kubelet": "<html>404</html>"}, "is not a whole Linux binary",
		},
		"only another version": {
			map[string]string{"v1.34.2/linux/arm64/kubelet": arm}, "has no kubelet v1.34.3 for arm64",
		},
		"a directory in its place":      {map[string]string{"kubelet/kubelet": arm}, "has no kubelet"},
		"the two layouts are not mixed": {map[string]string{nested + "kubeadm": arm, "kubelet": arm}, "has no kubelet"},
	} {
		t.Run(name, func(t *testing.T) {
			found, err := downloaderFrom(t, Source{Dir: tree(t, test.files)}).locate(t.Context(),
				build{"kubelet", "v1.34.3", "arm64"})
			if test.complaint != "" {
				expectError(t, err, test.complaint)
			} else if err != nil || found.checksum != checksumOf(arm) {
				t.Errorf("got %s, %v", found.checksum, err)
			}
		})
	}
}

func TestLocateOnASite(t *testing.T) {
	downloader := downloaderFrom(t, Source{Mirror: serve(t, pages{
		"/v1.34.3/bin/linux/amd64/kubelet.sha256": checksumOf("intel"),
		"/v1.34.3/bin/linux/arm64/kubelet.sha256": checksumOf("arm"),
		"/v1.34.3/bin/linux/s390x/kubelet.sha256": "<html>Sign in</html>",
	})})
	for architecture, content := range map[string]string{"amd64": "intel", "arm64": "arm"} {
		if found, err := downloader.locate(t.Context(), build{"kubelet", "v1.34.3", architecture}); err != nil ||
			found.checksum != checksumOf(content) {
			t.Errorf("%s: got %s, %v", architecture, found.checksum, err)
		}
	}
	for architecture, complaint := range map[string]string{
		"s390x": "does not hold a SHA-256", "riscv64": "that the site has it for riscv64",
	} {
		_, err := downloader.locate(t.Context(), build{"kubelet", "v1.34.3", architecture})
		expectError(t, err, complaint)
	}
}
