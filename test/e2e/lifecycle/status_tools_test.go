//go:build e2e && linux

package lifecycle

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/harness"
)

func endOfCertificate(t *testing.T, pem string) time.Time {
	certificates, err := cert.ParseCertsPEM([]byte(pem))
	harness.Must(t, err)
	return certificates[0].NotAfter
}

const readerRule = `{apiGroups: ["", coordination.k8s.io], resources: [nodes, pods, configmaps, leases], verbs: [get, list]}`

// account returns the flags with which the plugin has only the rights of one RBAC rule.
func (r rig) account(t *testing.T, name, rule string) []string {
	r.Apply(t, fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: %[1]s, namespace: default}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[1]s}, rules: [%[2]s]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}, subjects: [{kind: ServiceAccount, name: %[1]s, namespace: default}]}`, name, rule))
	token := r.Kubectl(t, "create", "token", name)
	config, err := clientcmd.LoadFromFile(r.Kubeconfig())
	harness.Must(t, err)
	for name := range config.AuthInfos {
		config.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: token}
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	harness.Must(t, clientcmd.WriteToFile(*config, path))
	return []string{"--kubeconfig", path}
}

// annotateAPIServer changes the mirror pod alone, with kubectl's "=VALUE" or "-".
func (r rig) annotateAPIServer(t *testing.T, node int, change string) (restore func()) {
	annotate := func(change string) {
		r.Kubectl(t, "-n", "kube-system", "annotate", "--overwrite", "pod", fmt.Sprintf("kube-apiserver-n%d", node),
			kubeadm.APIEndpointAnnotation+change)
	}
	annotate(change)
	restore = sync.OnceFunc(func() { annotate("=" + r.apiEndpointOf(node)) })
	t.Cleanup(restore)
	return restore
}

// endpointLists holds the last list that `endpoints --watch` has printed.
type endpointLists struct {
	rig  rig
	t    *testing.T
	lock sync.Mutex
	last []string
}

func (r rig) watchEndpoints(t *testing.T, args ...string) *endpointLists {
	cmd := r.PluginCommand(t, append([]string{"endpoints", "--watch"}, args...)...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	stdout, err := cmd.StdoutPipe()
	harness.Must(t, err)
	harness.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // its state is judged
		if !cmd.ProcessState.Success() {
			t.Errorf("endpoints --watch ended with %s", cmd.ProcessState)
		}
	})
	lists := &endpointLists{rig: r, t: t}
	go func() {
		var list []string
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			if lines.Text() != "" {
				list = append(list, lines.Text())
				continue
			}
			lists.lock.Lock()
			lists.last, list = list, nil
			lists.lock.Unlock()
		}
	}()
	return lists
}

func (l *endpointLists) await(nodes ...int) {
	l.t.Helper()
	var want []string
	for _, node := range nodes {
		want = append(want, l.rig.apiEndpointOf(node))
	}
	harness.Eventually(l.t, func() error {
		l.lock.Lock()
		defer l.lock.Unlock()
		if !slices.Equal(l.last, want) {
			return fmt.Errorf("endpoints --watch last printed %q, want %q", l.last, want)
		}
		return nil
	})
}

// deletePodAtOnce retries, since the connection may lead to a machine that has just gone.
func (r rig) deletePodAtOnce(t *testing.T, name string) {
	harness.Eventually(t, func() error {
		output, err := r.Command(t.Context(), "kubectl", "-n", "kube-system", "delete", "pod", name,
			"--force", "--ignore-not-found", "--wait=false", "--request-timeout=3s").CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	})
}

// readyContainers maps each ready pod of kube-system on the node to its container.
func (r rig) readyContainers(ctx context.Context, node string) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	pods, err := r.Client().CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{
		FieldSelector: "spec.nodeName=" + node,
	})
	if err != nil {
		return nil, err
	}
	containers := map[string]string{}
	for _, pod := range pods.Items {
		if cluster.PodReady(&pod) && len(pod.Status.ContainerStatuses) > 0 {
			containers[pod.Name] = pod.Status.ContainerStatuses[0].ContainerID
		}
	}
	return containers, nil
}

func (r rig) containersOn(t *testing.T, node string) (containers map[string]string) {
	harness.Eventually(t, func() (err error) {
		containers, err = r.readyContainers(t.Context(), node)
		if err == nil && len(containers) < 5 {
			return fmt.Errorf("want kube-proxy and four components, but only %v are ready", containers)
		}
		return err
	})
	return containers
}

// awaitNewContainers is needed after a reboot, when the pods' status is for a while that of before.
func (r rig) awaitNewContainers(t *testing.T, node string, before map[string]string) {
	harness.Eventually(t, func() error {
		now, err := r.readyContainers(t.Context(), node)
		for pod, old := range before {
			if err == nil && (now[pod] == "" || now[pod] == old) {
				return fmt.Errorf("%s is not ready in a new container", pod)
			}
		}
		return err
	})
}
