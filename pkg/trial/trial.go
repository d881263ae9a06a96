// Package trial asks the target release's own programs, before anything changes, whether they accept a
// node's settings. Trials need no lock, and leave nothing behind but the images that they pull.
package trial

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

//go:embed run.sh
var runScript string

// programFailed is run.sh's status when the program ran and failed.
const programFailed = 3

// Node is where a trial runs.
type Node struct {
	Hosts  *host.Pool
	Node   *corev1.Node
	Host   *host.Host
	Client kubernetes.Interface
}

// Permissions is what the trials need beyond operation.Permissions, which covers their pods in the
// helpers' namespace.
func Permissions(_ string) []cluster.Permission {
	return []cluster.Permission{
		{Verbs: []string{"list"}, Group: "apps", Resource: "deployments", Namespace: metav1.NamespaceSystem},
	}
}

// run has run.sh run a program. Flags and variables may be secret, so they travel on standard input.
func (n Node) run(
	ctx context.Context, mode, target string, environment, args []string,
) (output string, succeeded bool, err error) {
	var input bytes.Buffer
	for _, word := range slices.Concat(environment, []string{"--"}, args) {
		fmt.Fprintln(&input, "word", host.EscapeLine(word))
	}
	input.WriteString("end\n")
	printed, err := n.Host.Run(ctx, host.Script{
		Name: "try-" + mode, Text: runScript, Args: []string{mode, target}, Stdin: input.Bytes(), Timeout: time.Minute,
	})
	if exit, ok := errors.AsType[*host.ExitError](err); ok && exit.Status == programFailed {
		return string(printed), false, nil
	}
	return string(printed), err == nil, err
}

// neverEnds is a file that every container has, and whose reader waits for ever. Unlike standard input it
// cannot reach its end and let the program go on.
const neverEnds = "/dev/ptmx"

// idleFlags make a component wait for a file before it opens a port or a connection.
var idleFlags = map[string][]string{
	kubeadm.APIServer: {
		"--service-account-signing-key-file=" + neverEnds, "--service-account-issuer=trial",
		"--advertise-address=192.0.2.1", "--tls-cert-file=" + neverEnds, "--tls-private-key-file=" + neverEnds,
	},
	kubeadm.ControllerManager: {"--kubeconfig=" + neverEnds, "--secure-port=0"},
	kubeadm.Scheduler:         {"--config=" + neverEnds, "--secure-port=0"},
	kubeadm.Etcd:              {"--config-file=" + neverEnds},
}

// idleContainer returns a container that only keeps an image mounted, so that run.sh can run its program.
// The images have no sleep.
func idleContainer(name, component, image, program string) corev1.Container {
	const nobody = int64(65534)
	return corev1.Container{
		Name: name, Image: image, ImagePullPolicy: corev1.PullIfNotPresent,
		Command:                  append([]string{program}, idleFlags[component]...),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: new(nobody), RunAsGroup: new(nobody), ReadOnlyRootFilesystem: new(true),
			AllowPrivilegeEscalation: new(false),
			// The official kube-apiserver has this as a file capability, and cannot be executed without it.
			Capabilities: &corev1.Capabilities{
				Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"NET_BIND_SERVICE"},
			},
		},
	}
}

// commandOf returns a container's program and flags, with $(NAME) replaced where the manifest gives the
// value. The program is empty if it is a wrapper, whose flags cannot be told from the component's.
func commandOf(container *corev1.Container, component string) (string, kubeadm.Flags) {
	words := slices.Concat(container.Command, container.Args)
	for _, variable := range slices.Backward(container.Env) {
		if variable.ValueFrom != nil {
			continue
		}
		for i := range words {
			words[i] = strings.ReplaceAll(words[i], "$("+variable.Name+")", variable.Value)
		}
	}
	program, flags := kubeadm.ParseFlags(words)
	if len(program) != 1 || !strings.HasSuffix("/"+program[0], "/"+component) {
		return "", nil
	}
	return program[0], flags
}

// hideSecrets takes the values of secret-looking flags out of a program's output.
func hideSecrets(text string, flags kubeadm.Flags) string {
	for _, flag := range flags {
		if _, shown, _ := strings.Cut(staticpod.DescribeFlag(flag), "="); flag.Value != "" && shown != flag.Value {
			text = strings.ReplaceAll(text, flag.Value, shown)
		}
	}
	return text
}

func shorten(line string) string {
	const limit = 500
	if len(line) <= limit {
		return line
	}
	return strings.ToValidUTF8(line[:limit], "") + "..."
}
