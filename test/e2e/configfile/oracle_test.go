//go:build e2e && linux

// Package configfile_test holds the migration of files against real kubeadm.
package configfile_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/rogpeppe/go-internal/txtar"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/configfile"
	"github.com/cpjoin/cpjoin/test/lab"
)

type document = map[string]any

type kubeadm struct{ path string }

// eachFile runs a check for each file of an archive and its migration, with each kubeadm.
func eachFile(t *testing.T, archiveName string, check func(t *testing.T, k kubeadm, original, migrated []byte)) {
	if err := lab.Available(); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skipf("SKIPPED, so nothing was compared with kubeadm: %v", err)
	}
	archive, err := txtar.ParseFile(filepath.Join("testdata", archiveName))
	if err != nil {
		t.Fatal(err)
	}
	for _, version := range []string{"1.31.4", "1.33.4", "1.34.3"} {
		dir, err := lab.Binaries(t.Context(), version)
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range archive.Files {
			t.Run(version+"/"+file.Name, func(t *testing.T) {
				original := bytes.ReplaceAll(file.Data, []byte("VERSION"), []byte("v"+version))
				result, err := configfile.Migrate(file.Name, original)
				if err != nil || !result.Changed {
					t.Fatalf("not migrated: %v", err)
				}
				for _, warning := range result.Warnings {
					if warning.BadField {
						t.Errorf("a valid field was not recognized: %s", warning)
					}
				}
				k := kubeadm{filepath.Join(dir, "kubeadm")}
				if _, err := k.config(t, "validate", "--config", result.Output); err != nil {
					t.Fatalf("%v\n%s", err, result.Output)
				}
				check(t, k, original, result.Output)
			})
		}
	}
}

func TestKubeadmReadsTheSameAfterMigration(t *testing.T) {
	eachFile(t, "accepted.txtar", func(t *testing.T, k kubeadm, original, migrated []byte) {
		want, got := k.read(t, original), k.read(t, migrated)
		if cluster := want["ClusterConfiguration"]; child(cluster, "featureGates")["PublicKeysECDSA"] == true {
			// kubeadm keeps the gate, and writes the RSA-2048 that the gate overrides.
			delete(cluster, "featureGates")
			cluster["encryptionAlgorithm"] = "ECDSA-P256"
		}
		// For v1beta4 input kubeadm prints 0s here, whatever the file says. JoinConfiguration shows the value.
		const healthCheck = "controlPlaneComponentHealthCheck"
		if timeouts := child(got["InitConfiguration"], "timeouts"); timeouts[healthCheck] == "0s" {
			timeouts[healthCheck] = child(want["InitConfiguration"], "timeouts")[healthCheck]
		}
		// kubeadm sorts the arguments of a map, and keeps those of a list in order. The manifests show the effect.
		if diff := cmp.Diff(want, got, argumentsInAnyOrder); diff != "" {
			t.Errorf("kubeadm config migrate (-original +migrated):\n%s", diff)
		}
	})
}

var argumentsInAnyOrder = cmp.FilterPath(func(path cmp.Path) bool {
	return strings.Contains(path.GoString(), "xtraArgs")
}, cmpopts.SortSlices(func(a, b any) bool { return fmt.Sprint(a) < fmt.Sprint(b) }))

func TestKubeadmWritesTheSameManifests(t *testing.T) {
	eachFile(t, "accepted.txtar", func(t *testing.T, k kubeadm, original, migrated []byte) {
		original, migrated = withAddress(original), withAddress(migrated)
		// kubeadm fits the startup probes to the timeout only where v1beta4 has it, after its own migration too.
		if bytes.Contains(original, []byte("timeoutForControlPlane")) {
			own, err := k.config(t, "migrate", "--old-config", original)
			if err != nil {
				t.Fatal(err)
			}
			original = []byte(own)
		}
		if diff := cmp.Diff(k.manifests(t, original), k.manifests(t, migrated)); diff != "" {
			t.Errorf("manifests (-original +migrated):\n%s", diff)
		}
	})
}

// withAddress gives a file the address that kubeadm would otherwise look for on the host.
func withAddress(content []byte) []byte {
	if !bytes.Contains(content, []byte("kind: InitConfiguration")) {
		version := regexp.MustCompile(`kubeadm.k8s.io/v1beta\d`).Find(content)
		content = fmt.Appendf(nil, "%s\n---\napiVersion: %s\nkind: InitConfiguration\n"+
			"localAPIEndpoint: {advertiseAddress: 192.0.2.10}\n", content, version)
	}
	return content
}

// manifests returns the static pods that kubeadm makes of a file, by name. It writes them under a root of its own.
func (k kubeadm) manifests(t *testing.T, content []byte) map[string]string {
	root := t.TempDir()
	if err := os.MkdirAll(filepath.Join(root, "etc/kubernetes/patches"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(root, "kubeadm.yaml"), content, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, phase := range [][2]string{{"control-plane", "all"}, {"etcd", "local"}} {
		cmd := exec.CommandContext(t.Context(), k.path, "--rootfs", root, "init", "phase", phase[0], phase[1],
			"--config", "/kubeadm.yaml")
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("kubeadm init phase %s: %v: %s", phase[0], err, output)
		}
	}
	files, _ := filepath.Glob(filepath.Join(root, "etc/kubernetes/manifests/*"))
	if len(files) < 3 {
		t.Fatalf("kubeadm wrote only %q", files)
	}
	manifests := map[string]string{}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		manifests[filepath.Base(file)] = string(text)
	}
	return manifests
}

func TestKubeadmAcceptsWhatItRejectedBefore(t *testing.T) {
	eachFile(t, "rejected.txtar", func(t *testing.T, k kubeadm, original, _ []byte) {
		if _, err := k.config(t, "validate", "--config", original); err == nil {
			t.Error("kubeadm accepts the original too")
		}
	})
}

// config runs "kubeadm config" on a file, in a network namespace that has no way out.
func (k kubeadm) config(t *testing.T, verb, flag string, content []byte) (string, error) {
	path := filepath.Join(t.TempDir(), "kubeadm.yaml")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), k.path, "config", verb, flag, path)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("kubeadm config %s: %w: %s", verb, err, &stderr)
	}
	return string(output), nil
}

// read returns what kubeadm makes of a file, by kind, less the random token that it injects.
func (k kubeadm) read(t *testing.T, content []byte) map[string]document {
	output, err := k.config(t, "migrate", "--old-config", content)
	if err != nil {
		t.Fatal(err)
	}
	documents := map[string]document{}
	for text := range strings.SplitSeq(output, "---\n") {
		var d document
		if err := yaml.Unmarshal([]byte(text), &d); err != nil || d["kind"] == nil {
			t.Fatalf("kubeadm printed %q: %v", text, err)
		}
		if !bytes.Contains(content, []byte("bootstrapTokens")) {
			delete(d, "bootstrapTokens")
		}
		documents[d["kind"].(string)] = d
	}
	return documents
}

func child(d document, key string) document {
	found, _ := d[key].(document)
	return found
}
