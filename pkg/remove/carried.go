package remove

import (
	"bytes"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

var (
	keyContent      = regexp.MustCompile(`PRIVATE KEY-----|kind"?:\s*"?EncryptionConfig|client-key-data`)
	passwordContent = regexp.MustCompile(`(?i)(token|password|secret)"?\s*[:=]`)
	// sharedTrees hold what packages install, and what any program may read without naming it.
	sharedTrees = []string{"/usr", "/bin", "/sbin", "/lib", "/etc/ssl", "/etc/pki", "/etc/ca-certificates"}
)

// carriedFile is a file on the node that the control plane's static pods use, and that kubeadm does not make.
type carriedFile struct {
	host.File
	// named means that a flag or another file names it. The rest only lie in a volume.
	named, secret bool
	// copied means that another node has the same content there, and shared that one has the very same file.
	copied, shared bool
	// user says what else on the node needs it.
	user string
	// namedBy are other carried files that name it.
	namedBy []string
}

// holdsSecret reports whether the file has a key or a password.
// A mere password counts only in a file that the control plane reads, and nothing counts in a program.
func (f *carriedFile) holdsSecret() bool {
	program := bytes.HasPrefix(f.Data, []byte("#!")) || bytes.ContainsRune(f.Data, 0)
	return !program && (keyContent.Match(f.Data) || f.named && passwordContent.Match(f.Data))
}

type carriedFiles map[string]*carriedFile

// decide returns the files to delete, and why each secret that is not among them stays.
func (c carriedFiles) decide() (going []string, staying map[string]string) {
	staying = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(c)) {
		file, why := c[name], c.userOf(name, nil)
		switch {
		case why != "":
		case file.shared:
			why = "another node may have the very same file, as on a shared disk"
		case !file.copied:
			why = "no other control-plane node that is up has a copy"
		case file.secret || file.named && file.Mode&0o111 == 0 && !staticpod.WithinAny(name, sharedTrees):
			going = append(going, name)
			continue
		}
		if file.secret {
			staying[name] = why
		}
	}
	return going, staying
}

// userOf says what still needs a file, or returns "".
// It follows files that name each other: what needs a kubeconfig needs its key too.
func (c carriedFiles) userOf(name string, visited []string) string {
	if c[name].user != "" || slices.Contains(visited, name) {
		return c[name].user
	}
	for _, other := range c[name].namedBy {
		if c.userOf(other, append(visited, name)) != "" {
			return other + " names it"
		}
	}
	return ""
}

// noteUsers reads what users.sh printed.
func (c carriedFiles) noteUsers(output string) {
	for line := range strings.Lines(output) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), "\t", 3)
		file := c[fields[0]]
		if file == nil || len(fields) < 3 {
			continue
		}
		switch kind, what := fields[1], fields[2]; {
		case kind == "file" && c[what] != nil:
			file.namedBy = append(file.namedBy, what)
		case kind == "file":
			file.user = what + " names it"
		case kind == "process":
			file.user = "the process " + what + " names it"
		default:
			file.user = what
		}
	}
}

// notePod marks the files that a pod which stays on the node mounts, so that they are kept.
// A mount of all /etc or the like, as monitors have, counts only for a file that the pod names, and for a cloud's
// configuration right in it, which drivers read by default.
func (c carriedFiles) notePod(pod *corev1.Pod, cloudConfigs []string) {
	settings := strings.Join(slices.AppendSeq(commandLines(pod.Spec), maps.Values(variables(pod.Spec))), " ")
	for _, volume := range pod.Spec.Volumes {
		if volume.HostPath == nil {
			continue
		}
		mounted := path.Clean(volume.HostPath.Path)
		for name, file := range c {
			if staticpod.Within(name, mounted) &&
				(!staticpod.IsSystemPath(mounted) || strings.Contains(settings, "/"+path.Base(name)) ||
					path.Dir(name) == mounted && slices.Contains(cloudConfigs, name)) {
				file.user = "pod " + pod.Namespace + "/" + pod.Name + " mounts it"
			}
		}
	}
}

// flagFiles lists the node's files that some of the components' flags name.
func flagFiles(pods []*corev1.Pod, flags ...string) []string {
	var files []string
	for _, pod := range pods {
		for _, flag := range kubeadm.ContainerFlags(&pod.Spec.Containers[0]) {
			if slices.Contains(flags, flag.Name) {
				files = append(files, staticpod.HostPathsIn(flag.Value, pod)...)
			}
		}
	}
	return files
}
