//go:build e2e && linux

package upgrade

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

// outage is the span of the failed requests to one API server.
type outage struct {
	first, last time.Time
	errors      []string
}

// secretsClient writes a Secret through each API server in turn, and reads all Secrets through every one, until the
// function that it returns is called. That gives the failures by node.
func (r rig) secretsClient(t *testing.T) (stop func() map[int]*outage) {
	t.Helper()
	servers := map[int]kubernetes.Interface{}
	for _, node := range r.controlPlane() {
		config := r.RESTConfig()
		// Every API server has this name, so a peer may answer for one that restarts.
		config.Host, config.ServerName = "https://"+r.address(node, 6443), "kubernetes"
		config.Timeout, config.QPS = 10*time.Second, -1
		servers[node] = kubernetes.NewForConfigOrDie(config)
	}
	outages, requests := map[int]*outage{}, 0
	note := func(node int, err error) bool {
		if requests++; err != nil && outages[node] == nil {
			outages[node] = &outage{first: time.Now()}
		}
		if err != nil {
			outages[node].last, outages[node].errors = time.Now(), append(outages[node].errors, err.Error())
		}
		return err == nil
	}
	var (
		stopped atomic.Bool
		running sync.WaitGroup
	)
	running.Go(func() {
		for round := 0; !stopped.Load() && t.Context().Err() == nil; round++ {
			time.Sleep(300 * time.Millisecond)
			writer, value := 1+round%len(servers), fmt.Sprint("value-", time.Now().UnixNano())
			_, err := servers[writer].CoreV1().Secrets("default").Patch(t.Context(), "busy", types.MergePatchType,
				fmt.Appendf(nil, `{"stringData": {"key": %q}}`, value), metav1.PatchOptions{})
			written := note(writer, err)
			for node, server := range servers {
				list, err := server.CoreV1().Secrets("default").List(t.Context(), metav1.ListOptions{})
				if err == nil && written && !slices.ContainsFunc(list.Items, func(s corev1.Secret) bool {
					return string(s.Data["key"]) == value
				}) {
					err = errors.New("the Secret that was just written is not there")
				}
				note(node, err)
			}
		}
	})
	return func() map[int]*outage {
		stopped.Store(true)
		running.Wait()
		if t.Logf("the Secrets' client made %d requests", requests); requests == 0 {
			t.Error("it made none")
		}
		return outages
	}
}

// unnoticed fails the test if a request of secretsClient fails during the work, or the node controller loses sight
// of the worker, whose kubelet runs on.
func (r rig) unnoticed(t *testing.T, work func()) {
	t.Helper()
	lost, stop := r.timesLost(t), r.secretsClient(t)
	defer func() {
		for node, failed := range stop() {
			t.Errorf("%d requests to n%d failed: %q", len(failed.errors), node,
				failed.errors[:min(5, len(failed.errors))])
		}
		if now := r.timesLost(t); now != lost {
			t.Errorf("the node controller has taken n4 for dead: %s", now)
		}
	}()
	work()
}

func (r rig) timesLost(t *testing.T) string {
	return r.Kubectl(t, "get", "events", "--field-selector=reason=NodeNotReady,involvedObject.name=n4", "-o",
		"jsonpath={.items[*].lastTimestamp}")
}
